"""Scouts and picks meet more forms than as many ordinary cases, and can be drawn again."""

from collections import Counter
from types import SimpleNamespace

from parityfuzz.campaign.experience import KeptExperience
from parityfuzz.campaign.jobs.choosing import Chooser
from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.campaign.jobs.seeding import Tour, with_seeds
from parityfuzz.cases.base import replace
from parityfuzz.cases.plan import Focus, Odds, Plan
from parityfuzz.cases.verdict import Traits, Verdict
from parityfuzz.families.base import Feedback
from parityfuzz.families.graph import FAMILY
from parityfuzz.settings import Settings
from parityfuzz.store.cache import Cache
from parityfuzz.store.corpus import Corpus
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph.seeds.sketch import decode

TRAITS = Traits(
    options={"exporter": (True, False)},
    option_share={"exporter": 1.0},
    scouts=1.0,
    scout_options={"exporter": True},
)


def chooser_for(traits):
    return Chooser(SimpleNamespace(family=FAMILY, traits=traits, settings=Settings(seed=1)))


def batch(traits, count, chooser=None, judge=lambda case: Verdict(), **changes):
    chooser = chooser or chooser_for(traits)
    plan = replace(FAMILY.plan(RandomDraw(3), Feedback(promise={}), None), **changes)
    cases = []
    for index in range(count):
        cases.append(chooser.case(plan, index, Counter()))
        chooser.note(plan, index, cases[-1], judge(cases[-1]))
    return plan, cases


def forms_of(cases):
    return set().union(*map(FAMILY.forms, cases))


def test_picks_meet_more_forms_for_each_op_and_their_plan_gives_them_again():
    traits = Traits(candidates=8)
    (plan, picked), (_, ordinary) = batch(traits, 24), batch(Traits(), 24)
    ours, theirs = (
        len(forms_of(cases)) / sum(len(case.nodes) + 3 for case in cases)
        for cases in (picked, ordinary)
    )
    assert ours > 1.15 * theirs
    assert picked == [draw_case(FAMILY, traits, plan, 1, i, Counter()) for i in range(24)]


def test_the_next_night_picks_other_cases_unless_the_target_has_changed(tmp_path):
    traits, cache = Traits(candidates=6), Cache(Corpus(tmp_path), "slow")

    def night(version):
        kept, chooser = KeptExperience(cache, {"slow": version}, resume=True), chooser_for(traits)
        chooser.recall(kept.of_earlier_runs)
        _, cases = batch(traits, 6, chooser)
        kept.so_far.add(chooser.take_learnt())
        kept.save()
        return cases

    first = night("1.0")
    assert night("1.0") != first
    assert night("1.1") == first


def test_an_op_that_is_refused_is_seldom_picked_again():
    def judge(case):
        is_refused = "sin" in FAMILY.ops(case)
        return Verdict(unsupported="no", refused_ops=("sin",)) if is_refused else Verdict()

    odds = Odds(recipes=dict.fromkeys(("sin", "cos", "neg", "abs"), 1.0), closed=True)
    plan, cases = batch(Traits(candidates=6), 24, judge=judge, odds=odds, size=2)
    assert sum("sin" in FAMILY.ops(cases[index]) for index in plan.picks) <= len(plan.picks) / 6


def test_scouts_meet_more_forms():
    scouted, ordinary = (
        len(set().union(*map(FAMILY.forms, batch(replace(TRAITS, scouts=share), 30)[1])))
        for share in (1.0, 0.0)
    )
    assert scouted > 1.5 * ordinary


def test_a_scout_takes_the_exporter_and_its_plan_gives_it_again():
    plan, cases = batch(replace(TRAITS, scouts=0.5), 12)
    assert 0 < len(plan.scouts) < 12
    assert [not case.options for case in cases] == [i in plan.scouts for i in range(12)]
    assert cases == [draw_case(FAMILY, TRAITS, plan, 1, i, Counter()) for i in range(12)]


def test_a_tour_runs_its_seeds_as_they_are_in_place_of_scouts():
    sketches = FAMILY.built_in_seeds(RandomDraw(0), 1, range(4))
    plan, cases = batch(TRAITS, 5, tour=dict(enumerate(sketches)), odds=Odds())
    for case, sketch in zip(cases, sketches, strict=False):
        calls = [node.op for node in decode(sketch).nodes]
        assert [node.op for node in case.nodes[: len(calls)]] == calls
    assert list(plan.scouts) == [4]


def test_a_tour_meets_each_idiom_under_each_set_of_options_though_batches_end_early():
    sets = ({}, {"exporter": False})
    traits = replace(TRAITS, option_sets=sets, stretch=12)
    ready = SimpleNamespace(passes={"fusion": None})
    session = SimpleNamespace(family=FAMILY, traits=traits, settings=Settings(seed=1), ready=ready)
    tour, met = Tour(), []
    for first in range(0, 48, 12):
        stops = tour.next_stops(traits)
        plan = with_seeds(Plan(), session, first, (), stops)
        for index in (first, first + 1):
            met.append(
                (plan.tour[index], draw_case(FAMILY, traits, plan, 1, index, Counter()).options)
            )
        tour.note(stops, 2, traits)
    assert sorted(map(str, met)) == sorted(
        str((idiom, options)) for idiom in FAMILY.idioms(1, range(4)) for options in sets
    )


def test_an_option_that_the_user_fixes_is_kept():
    _, cases = batch(TRAITS, 3, focus=Focus(options={"exporter": False}))
    assert [case.options for case in cases] == [{"exporter": False}] * 3
