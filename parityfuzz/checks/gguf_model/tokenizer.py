"""A file's tokenizer against the original's: on plain text, on awkward text, and on each token."""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from parityfuzz.cases.gguf_header import Header
from parityfuzz.checks.gguf_model.original import PLAIN_TEXTS, Original

DRAWN_TEXTS = 200
_NORMAL = 1  # of GGUF's token types
_KEYS, _TEMPLATE = "tokenizer.ggml.", "tokenizer.chat_template"
_CHATS = (("user",), ("system", "user"), ("user", "assistant", "user"))
# Pre-tokenizers differ in how they split digits, contractions, runs of spaces and other scripts.
_AWKWARD = (
    *("", " ", "  ", "    ", "\t", "\n", "\n\n", " \n", "\r\n", "\n \n\t", "\u00a0", "\u3000"),
    *("word", " word", "Word", "WORD", "camelCase", "snake_case", "a.b.c", "x=y+1;", "(a)", "$5"),
    *(
        "1",
        "12",
        "123",
        "1234567",
        " 2024",
        "3.14159",
        "1,000",
        "v2x",
        "٣٤",
        "½",
        "...",
        "?!",
        "--",
    ),
    *("'s", "I'm", "DON'T", "we'll", "l'été", "“so”", "naïve", "e\u0301", "ß", "İ", "ﬁ", "\u200b"),
    *(
        "你好世界",
        "こんにちは",
        "한국어",
        "привет",
        "مرحبا",
        "नमस्ते",
        "ไทย",
        "🙂",
        "👩\u200d🚀",
        "<b>",
    ),
)

Tokenize = Callable[[Header, list[str]], list[list[int]]]


def has_tokenizer(header: Header) -> bool:
    return header.metadata.get(f"{_KEYS}model", "none") not in ("none", "no_vocab")


def compare_tokenizers(
    original: Original, theirs: Header, fresh: Header | None, tokenize: Tokenize, drawn: int
) -> tuple[list[str], list[str]]:
    """The faults, and the notices. `fresh` is None where the converter makes no tokenizer."""
    if not has_tokenizer(theirs):
        return ["it has no tokenizer, and the model has one"], []
    tokenizer, plain = original.tokenizer, [PLAIN_TEXTS[0], "".join(PLAIN_TEXTS)]
    texts = [*plain, *_awkward_texts(tokenizer, drawn)]
    right = tokenizer(texts, verbose=False)["input_ids"]
    pairs = zip(texts, tokenize(theirs, texts), right, strict=True)
    wrong = {text: (seen, ids) for text, seen, ids in pairs if seen != ids}
    again = tokenize(fresh, list(wrong)) if fresh and wrong else []
    shared = [x for x, ids in zip(wrong, again, strict=False) if ids == wrong[x][0]]

    def example(some: Sequence[str]) -> str:
        text = min(some, key=lambda one: (not one.strip(), len(one)))
        seen, ids = (str(x[:12]) + " ..." * (len(x) > 12) for x in wrong[text])
        return f"{len(some)} of {len(texts)} texts: {text[:60]!r} becomes {seen}, not {ids}"

    faults, notices = list(_wrong_vocabulary(original, theirs, fresh)), []
    if own := sorted(wrong.keys() - shared):
        faults.append(f"its tokenizer differs on {example(own)}{_other_keys(theirs, fresh)}")
    # transformers may rebuild a tokenizer from its class, and so depart from the model's own file.
    published = original.published_ids(shared)
    if of_llama_cpp := [text for text in shared if published.get(text) != wrong[text][0]]:
        faults.append(
            f"its tokenizer differs on {example(of_llama_cpp)}; "
            "a fresh conversion does the same, so llama.cpp's converter or runtime is to blame"
        )
    elif shared:
        notices.append(
            f"it follows tokenizer.json, and transformers does not, on {example(shared)}"
        )
    return [*faults, *_wrong_chat_template(tokenizer, theirs, fresh)], notices


def _wrong_chat_template(tokenizer: Any, theirs: Header, fresh: Header | None) -> Iterator[str]:
    """Another spelling is no fault. transformers renders a template in Jinja's sandbox."""
    own, ours = (x.metadata.get(_TEMPLATE) if x else None for x in (theirs, fresh))
    if not ours or own == ours:
        return
    if not own:
        yield "it has no chat template, and the model has one"
        return

    def prompt(template: str, roles: Sequence[str]) -> str | None:
        chat = [{"role": role, "content": f"Words of the {role}."} for role in roles]
        with contextlib.suppress(Exception):  # a template may refuse a role, or be damaged
            keywords = {"tokenize": False, "add_generation_prompt": True}
            return str(tokenizer.apply_chat_template(chat, chat_template=template, **keywords))
        return None

    for roles in _CHATS:
        if (right := prompt(ours, roles)) is not None and (seen := prompt(own, roles)) != right:
            shown = "an error" if seen is None else repr(seen)
            yield f"its chat template gives {shown}, and the model's gives {right!r}"
            return


def _awkward_texts(tokenizer: Any, drawn: int) -> Iterator[str]:
    """The text of every token is among them, so that each merge is used."""
    pieces, draw = [*_AWKWARD, *list(tokenizer.get_added_vocab())[:32]], random.Random(0)
    yield from pieces
    for _ in range(drawn):
        yield "".join(draw.choices(pieces, k=draw.randint(2, 6)))
    spelled = tokenizer.batch_decode([[one] for one in sorted(tokenizer.get_vocab().values())])
    yield from (text for text in spelled if "\ufffd" not in text and "\0" not in text)


def _other_keys(theirs: Header, fresh: Header | None) -> str:
    own, ours = theirs.metadata, fresh.metadata if fresh else theirs.metadata
    keys = sorted(key for key in own.keys() | ours.keys() if key.startswith(_KEYS))
    differences = [
        f"{key} differs"
        if isinstance(own.get(key, ours.get(key)), list)
        else f"{key} is {own.get(key)!r}, not {ours.get(key)!r}"
        for key in keys
        if own.get(key) != ours.get(key)
    ]
    return f" ({'; '.join(differences[:3])})" * bool(differences)


def _wrong_vocabulary(original: Original, theirs: Header, fresh: Header | None) -> Iterator[str]:
    """What only generated text would show."""
    if fresh:
        lists = [x.metadata.get(f"{_KEYS}tokens", ()) for x in (theirs, fresh)]
        rows = enumerate(zip(*lists, fresh.metadata.get(f"{_KEYS}token_type", ()), strict=False))
        wrong = [(n, own, ours) for n, (own, ours, kind) in rows if own != ours and kind == _NORMAL]
        for number, own, ours in wrong[:1]:
            yield f"{_KEYS}tokens differs at {len(wrong)} ids: {number} is {own!r}, not {ours!r}"
    model, key = original.model, f"{_KEYS}eos_token_id"
    holders = (original.tokenizer, model.config.get_text_config(), model.generation_config)
    named = (getattr(holder, "eos_token_id", None) for holder in holders)
    ends = {x for one in named for x in (one if isinstance(one, list) else [one]) if x is not None}
    if ends and key in theirs.metadata and theirs.metadata[key] not in ends:
        yield f"{key} is {theirs.metadata[key]}, and the model ends a text with {sorted(ends)}"
