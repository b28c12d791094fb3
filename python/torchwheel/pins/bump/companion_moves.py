"""What becomes of a companion's pin when torch moves."""

from dataclasses import dataclass, field

from packaging.version import Version

from torchwheel.indexes.settings import UnreachableError
from torchwheel.install.companions import Fit
from torchwheel.pins.bump.availability import ShippedBounds
from torchwheel.pins.bump.move import Move
from torchwheel.pins.reading.spellings import Pin
from torchwheel.plan import Target


@dataclass(frozen=True)
class Decision:
    """The release to write, if any, and what the user has to know, if anything.

    A pin `is_stuck` if it stays although it cannot be installed with the new torch.
    """

    release: Version | None = None
    remark: str = ""
    is_stuck: bool = False

    def changes(self, pin: Pin) -> bool:
        return self.release is not None and pin.spell(self.release) != pin.release


@dataclass(frozen=True)
class CompanionMover:
    """Pins repeat from file to file, so each question is put to the indexes once."""

    move: Move
    indexes: ShippedBounds
    _decided: dict[tuple[object, ...], Decision] = field(default_factory=dict)

    def decision(self, pin: Pin, owners: list[Target]) -> Decision:
        """`owners` are the targets that the pin may serve, of which at least one moves."""
        question = (pin.package, pin.release, *(target.name for target in owners))
        if question not in self._decided:
            try:
                decision = self._decide(pin.package, Version(pin.release), owners)
            except UnreachableError as error:
                doubt = f"could not check which {pin.package} suits ({error.problem})"
                decision = self._recall(pin, owners, doubt)
            self._decided[question] = decision
        return self._decided[question]

    def _recall(self, pin: Pin, owners: list[Target], doubt: str) -> Decision:
        """`check` judges by the shipped metadata, so a pin that is left would fail it."""
        known = CompanionMover(self.move, ShippedBounds()).decision(pin, owners)
        if known.release and not known.remark:
            remark = f"{doubt}; it becomes {known.release}, by the metadata that torchwheel ships"
            return Decision(known.release, remark)
        return Decision(remark=f"{doubt}; bump again later", is_stuck=known.is_stuck)

    def _decide(self, name: str, current: Version, owners: list[Target]) -> Decision:
        def may_suit(target: Target, releases: set[Version]) -> bool:
            fits = (self.indexes.fit(name, current, target, torch) for torch in releases)
            return any(fit is not Fit.EXCLUDED for fit in fits)

        moving = [target for target in owners if target.name in self.move.old]
        keepers = [t.name for t in owners if may_suit(t, self.move.staying([t]))]
        if not keepers:
            return self._follow(name, current, moving)
        if any(may_suit(target, self.move.leaving([target])) for target in moving):
            return Decision(remark=f"it may be for {', '.join(keepers)}, where torch stays")
        return Decision()

    def _follow(self, name: str, current: Version, moving: list[Target]) -> Decision:
        torch = self.move.new
        choices = [self.indexes.choose(name, target, torch) for target in moving]
        # One variant's index can lag behind another's, and the pin has to hold on both.
        choice = min(filter(None, choices), key=lambda c: c.release, default=None)
        fit = min(self.indexes.fit(name, current, target, torch) for target in moving)
        if choice is None or fit >= choice.fit:
            if fit > Fit.UNBOUNDED:
                return Decision()
            remark = f"no release of {name} says that it suits torch {torch}"
            return Decision(remark=remark, is_stuck=fit is Fit.EXCLUDED)
        if choice.fit is Fit.UNBOUNDED:
            remark = (
                f"needs another torch, so it becomes {choice.release}, which gives no bound; "
                f"see that this works with torch {torch}"
            )
            return Decision(choice.release, remark)
        return Decision(choice.release)
