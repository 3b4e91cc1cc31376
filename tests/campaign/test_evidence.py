"""Exit 0 is a claim that needs evidence."""

import json
import time
from types import SimpleNamespace

from parityfuzz.campaign.events import ignore
from parityfuzz.campaign.history import History
from parityfuzz.campaign.jobs.messages import Confirm, Explore, Explored, Started, Suspect
from parityfuzz.campaign.run import _Campaign
from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.campaign.target_queue import TargetQueue
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus
from parityfuzz.store.lifecycle import Replayed
from parityfuzz.store.witness import Witness
from parityfuzz.targets import TargetInfo, Traits
from parityfuzz.triage.hypotheses import Hypothesis
from tests.reports.test_reports import entry as entry_of


def test_a_partly_mended_bug_is_not_fixed_and_fails_one_run(project):
    project.plant({"ant": "wrong"})
    project.run()
    [entry] = project.entries
    project.cli("note", entry, "--title", "ants")
    project.plant({"ant": "wrong in company"})
    assert project.cli("replay", "corpus", "--update") == 1
    assert "only partly mended" in project.output
    assert (project.run(), project.summary["findings"][0]["status"]) == (1, "regressed")
    stored = json.loads((entry / "entry.json").read_text())
    assert (stored["state"], stored["title"], len(stored["ops"])) == ("open", "ants", 2)


def test_a_target_that_always_hangs_does_not_pass(project):
    project.plant({"": "hang"})
    assert project.cli("run", "echo", "--time", "12s", "--timeout", "5s", "--jobs", 1) == 2
    assert "time ran out with 1 failure still to examine (hang: no answer)" in project.output


def test_a_random_word_in_a_message_makes_no_new_cause(project):
    project.plant({"ant": "babble"})
    assert (project.run(), project.findings) == (1, [("new", "error", "ant")])
    assert project.summary["findings"][0]["title"] == "RuntimeError: job … failed (ant)"
    assert (project.run(), project.findings) == (0, [("known", "error", "ant")])


def test_a_new_flaky_failure_does_not_pass(project):
    project.plant({"ant": "random"})
    assert project.run() == 2
    assert "shows only at times" in project.output


def test_a_target_knows_the_causes_of_the_one_that_it_is_built_on(project):
    project.plant({"ant": "wrong"})
    project.run()
    project.plant({"ant": "wrong", "bee": "wrong"})
    assert (project.run(target="layered"), project.findings) == (1, [("new", "mismatch", "bee")])


def test_a_run_in_which_every_case_fails_as_known_does_not_pass(project):
    project.plant({"ant": "wrong"})
    project.run()
    [entry] = project.entries
    stored = json.loads((entry / "entry.json").read_text())
    (entry / "entry.json").write_text(json.dumps(stored | {"trigger": [], "cures": []}))
    project.plant({"": "wrong"})
    assert project.run("--ops", 1, cases=16) == 2
    assert "no case passed" in project.output


def test_a_failure_whose_confirmation_is_refused_is_not_dropped(project):
    project.plant({"shortcut": "ant", "ant": "refuse"})
    assert project.run(target="packed", cases=16) == 2
    assert "could not be confirmed: wrong, but a fresh process says: not this" in project.output


def test_entries_that_time_did_not_reach_are_named_and_go_first_next_time(tmp_path):
    corpus, info = Corpus(tmp_path), TargetInfo("ggml", "graph", "")
    for name in "abcdef":
        state = "open" if name < "e" else "fixed"
        corpus.record(entry_of(name, Severity.CRASH, state=state, studied=True))

    def night(count):
        queue, summary, seen = TargetQueue(info, Settings(seed=1), corpus, ignore), Summary(), []
        queue.finish(queue.next_assignment(0), Started(Traits(), (), {}))
        for _ in range(count):
            entry = (assignment := queue.next_assignment(0)).task.entry
            queue.finish(assignment, Replayed("reproduces" if entry.state == "open" else "passes"))
            seen += entry.ops
        queue.close(summary)
        assert summary.notices[0].startswith(f"ggml: no time was left to replay {6 - count} ")
        return set(seen), summary.doubts

    (first, no_doubts), (second, _) = night(4), night(4)
    assert (first & second, first | second, no_doubts) == (set("ef"), set("abcdef"), [])
    assert "1 fixed entry may fail again" in night(1)[1][0]


def test_a_case_is_judged_before_any_replay_and_replays_get_half_of_the_time(tmp_path):
    corpus, info = Corpus(tmp_path), TargetInfo("ggml", "graph", "")
    for name in "abcdef":
        corpus.record(entry_of(name, Severity.CRASH, state="open" if name < "e" else "fixed"))
    queue, done = TargetQueue(info, Settings(time=60), corpus, ignore), []
    queue.finish(queue.next_assignment(60), Started(Traits(), (), {}))
    for _ in range(7):
        task = (assignment := queue.next_assignment(60)).task
        queue.spent(assignment, 1)
        if isinstance(task, Explore):
            done.append(task.count)
            queue.finish(assignment, Explored(Plan(), Counts(cases=1, compared=1), ()))
        else:
            done.append(task.entry.state)
            assert queue.activity.startswith("replaying the corpus")
            queue.finish(assignment, Replayed("not run"))
    assert done == [1, "fixed", "fixed", 64, "open", 64, "open"]


def test_an_entry_is_replayed_at_once_only_if_its_target_has_changed_since_its_last_replay(
    tmp_path,
):
    corpus, info = Corpus(tmp_path), TargetInfo("ggml", "graph", "", packages=("slow",))
    for name in "abcd":
        corpus.record(entry_of(name, Severity.CRASH, studied=True, versions={"slow": "1"}))

    def replays_of_a_night(setup):
        queue, count = TargetQueue(info, Settings(time=60), corpus, ignore), 0
        queue.finish(queue.next_assignment(60), Started(Traits(), (), setup))
        for _ in range(10):
            task = (assignment := queue.next_assignment(60)).task
            queue.spent(assignment, 1)
            explored = Explored(Plan(), Counts(cases=1, compared=1), ())
            count += not isinstance(task, Explore)
            queue.finish(
                assignment, explored if isinstance(task, Explore) else Replayed("reproduces")
            )
        queue.close(summary := Summary())
        assert not summary.notices
        return count

    setups = [{"slow": version} for version in "122"] + [{"slow": "2", "slow checkout": "c0"}] * 2
    assert list(map(replays_of_a_night, setups)) == [1, 4, 1, 4, 4]


def test_in_the_last_seconds_a_failure_on_one_target_goes_before_a_replay_on_another(tmp_path):
    corpus = Corpus(tmp_path)
    corpus.record(entry := entry_of("a", Severity.CRASH))
    History(corpus, "aligner").postpone([Suspect.of(entry)])
    settings = Settings(targets=("ggml", "aligner"), time=100, corpus=tmp_path)
    campaign, tasks = _Campaign(settings, ignore, time.monotonic() - 99), []
    for queue in campaign._queues:
        queue.finish(queue.next_assignment(0), Started(Traits(), (), {}))
    campaign._fill(SimpleNamespace(submit=lambda _, request: tasks.append(request.task)), "job")
    assert list(map(type, tasks)) == [Confirm]


def test_a_format_1_entry_is_studied_by_an_update_and_keeps_its_name(project):
    project.plant({"ant": "wrong"})
    project.run()
    [entry] = project.entries
    stored = json.loads((entry / "entry.json").read_text())
    old = {key: value for key, value in stored.items() if key not in ("studied", "cures")}
    (entry / "entry.json").write_text(json.dumps(old | {"format": 1, "title": "ants"}))
    assert (project.run(), project.findings) == (0, [("known", "mismatch", "ant")])
    assert project.cli("replay", "corpus", "--update") == 1
    now = json.loads((entry / "entry.json").read_text())
    assert (now["format"], now["studied"], now["title"], now["id"]) == (3, True, "ants", entry.name)


def test_passing_cases_narrow_a_trigger_and_a_failing_one_widens_it_again():
    failure = Failure("error", "run", "no", Severity.ERROR)
    facts = ("op: permute", "rank: 1", "spelling: t")
    hypothesis = Hypothesis(
        Witness(failure=failure, ops=("t",), trigger=facts[:1], facts=facts, stored_case={})
    )
    assert hypothesis.narrowed() == ("op: permute",)
    for _ in range(5):
        hypothesis.note_pass([frozenset({"op: permute", "rank: 2"})])
    assert hypothesis.narrowed() == ("op: permute", "rank: 1")
    hypothesis.note_failure([frozenset({"op: permute", "rank: 0", "spelling: t"})])
    assert hypothesis.narrowed() == ("op: permute", "spelling: t")
