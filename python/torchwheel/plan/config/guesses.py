"""What a value that was refused most likely meant, in the spelling that is accepted.

Each gives None where it cannot tell: a suggestion that means something else is worse than none.
"""

import json
import re
from collections.abc import Callable, Sequence
from decimal import Decimal

from torchwheel.variants import Accelerator, Cuda, Rocm, facts
from torchwheel.variants.archs import guess_arch
from torchwheel.variants.rocm import guess_gfx

SECONDS = {"h": 3600, "m": 60, "s": 1}
_TIME = r"(\d+(?:\.\d+)?)\s*(?:(h)(?:ours?|rs?)?|(m)(?:in(?:ute)?s?)?|(s)(?:ec(?:ond)?s?)?)"


def rewritten(
    value: object, guess: Callable[[str], str | None], separators: str = r",\s"
) -> str | None:
    """A string or a list, with each item as `guess` has it, as advice: `write ["8.0"]`."""
    items: Sequence[object] = value if isinstance(value, list) else [value]
    texts = (re.sub(r"\s*([=<>~])\s*", r"\1", str(item)) for item in items)
    guessed = [guess(word) for text in texts for word in re.findall(f"[^{separators}]+", text)]
    if not guessed or None in guessed:
        return None
    return write(guessed if isinstance(value, list) or len(guessed) > 1 else guessed[0])


def write(value: object) -> str:
    return f"write {json.dumps(value, ensure_ascii=False)}"


def torch_release(text: str) -> str | None:
    """Of a requirement, the release that it admits and names."""
    release = r"(\d+\.\d+)(?:(\.\d+)|\.[*x])?((?:a|b|rc)\d+)?(\.dev\d+)?"
    found = re.fullmatch(rf"(?:(?:py)?torch-?)?(?:[=~><]?=|v)?{release}(?:\+\S+)?", text.lower())
    return found and f"{found[1]}{found[2] or '.0'}{found[3] or ''}{found[4] or ''}"


def minor_release(text: str) -> str | None:
    found = re.fullmatch(
        r"(?:torch)?\s*(?:[=~>]?=|v)?\s*(\d+\.\d+)(\.\d+|\.[*x]|\+)?", text.strip()
    )
    return found and found[1]


def python(text: str) -> str | None:
    pattern = r"(?:cpython|python|py|cp)?-?(?:==)?3\.?(9|[1-9]\d)(?:\.(?:\d+|[*x]))?(t?)(?:-\*)?"
    found = re.fullmatch(pattern, text.lower())
    return found and f"3.{found[1]}{found[2]}"


def duration(text: str) -> str | None:
    """A bare number could be seconds or minutes."""
    if not re.fullmatch(rf"(\s*{_TIME})+", text := text.lower().strip()):
        return None
    parts = re.findall(_TIME, text)
    seconds = int(sum(Decimal(number) * SECONDS["".join(unit)] for number, *unit in parts))
    unit = next(unit for unit, length in SECONDS.items() if seconds % length == 0)
    return f"{seconds // SECONDS[unit]}{unit}" if seconds else None


def size(text: str) -> str | None:
    """Indexes write MB for MiB."""
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMG])(?:I?B|I)?", text.upper().strip())):
        return None
    kib = int(Decimal(found[1]) * 1024 ** "KMG".index(found[2]))
    power = next(power for power in (2, 1, 0) if kib % 1024**power == 0)
    return f"{kib // 1024**power} {'KMG'[power]}iB" if kib else None


def suffix(text: str) -> str | None:
    words = re.findall(r"[A-Za-z0-9]+", text)
    return "".join(f"-{word}" for word in words) if text.isascii() and "{" not in text else None


def recursive_pattern(text: str) -> str:
    """`src/**.py` stands for `src/**/*.py`."""

    def spelt(part: str) -> str:
        return part if part == "**" or "**" not in part else "**/" + re.sub(r"\*+", "*", part)

    return "/".join(map(spelt, text.split("/")))


def kind_meant(word: str) -> type[Accelerator]:
    """Whose GPUs a word that is no arch is most likely about."""
    return Rocm if re.match(r"(?i)gfx|mi\d|[rc]dna", word) else Cuda


def examples(kind: type[Accelerator]) -> str:
    return " or ".join(map(json.dumps, kind.example_archs))


def arch_advice(texts: Sequence[str], kind: type[Accelerator]) -> str:
    if any(re.search(r"(?i)\b(all|common|default)\b", text) for text in texts):
        return "remove the key, and the wheel covers all that torch's own does"
    if kind is not Cuda:
        guessed = rewritten(list(texts), guess_gfx, r",;\s") if kind is Rocm else None
        return guessed or f"name the users' GPUs as {kind.archs_variable} does: {examples(kind)}"
    joined = [re.sub(r"(?i)\s*\+\s*ptx", "+PTX", text) for text in texts]
    names = ", ".join(facts.table("arch-names"))
    return rewritten(joined, guess_arch, r",;\s") or (
        f'name the users\' GPUs by numbers such as "9.0" or "12.0+PTX", or choose from {names}'
    )


def with_cmakes_ptx(variable: str, text: str) -> str:
    """To CMake, a number without `-real` asks for PTX as well."""
    return re.sub(r"\d[af]?(?=;|$)", r"\g<0>+PTX", text) if variable == "CUDAARCHS" else text


def processor(text: str) -> str | None:
    """From Docker's, Debian's or conda's name for it, or from a wheel's tag."""
    spellings = {"aarch64": r"aarch64|arm|sbsa", "x86_64": r"x86|x64|amd64|linux-64"}
    return next((name for name, it in spellings.items() if re.search(it, text)), None)
