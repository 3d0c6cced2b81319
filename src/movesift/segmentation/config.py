"""The public settings of `segment`. The defaults are meant for every sensor."""

from dataclasses import dataclass, replace
from math import inf

from movesift.core.presets import require_preset
from movesift.runtime.errors import MovesiftError

_MAX_GAMMA = 512
_MAX_COST = 1000


@dataclass(frozen=True, kw_only=True)
class Paper:
    """The parameters of the published method. Lengths are in metres.

    Attributes:
        k: Every k-th frame is sampled.
        r: A frame is compared with the one this many frames later.
        share: The fraction of a sampled frame's points that is used.
        theta_bg: A point with a neighbour of similar normal within this distance is background.
        theta_fg: A point with none within this distance is foreground.
        normals: Two normals are similar if their dot product exceeds this.
        gamma: Of the kernel, on coordinates scaled to [-1, 1]. The paper has 8, and 32 for real scans.
        cost: The SVM's C.
        tau: Refinement adds the points whose decision value is within this, scaled as they are.
        refinements: The number of refinement rounds. 0 gives the initial classifier.
        seed: Of the random sampling.
    """

    k: int = 5
    r: int = 11
    share: float = 0.1
    theta_bg: float = 0.05
    theta_fg: float = 0.1
    normals: float = 0.9
    gamma: float = 8.0
    cost: float = 1.0
    tau: float = 0.05
    refinements: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        rules = {
            "k and r of 1 or more": min(self.k, self.r) >= 1,
            "a share above 0, up to 1": 0 < self.share <= 1,
            "0 < theta_bg <= theta_fg": 0 < self.theta_bg <= self.theta_fg < inf,
            "normals from -1 to below 1": -1 <= self.normals < 1,
            f"a gamma above 0, up to {_MAX_GAMMA}": 0 < self.gamma <= _MAX_GAMMA,
            f"a cost above 0, up to {_MAX_COST}": 0 < self.cost <= _MAX_COST,
            "tau, refinements and seed of 0 or more": self.tau >= 0 and min(self.refinements, self.seed) >= 0,
        }
        if violated := [rule for rule, holds in rules.items() if not holds]:
            raise MovesiftError(f"The paper's method needs {violated[0]}.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to segment. Each switch disables a stage, for ablation.

    Attributes:
        cell: The finest detail, in metres. Most other lengths are multiples of it. None estimates it.
        see_through: Use ray visibility where the sensor's position is known; else Eq. 2 alone.
        pooling: Pool evidence over each object; else each sample is its own cluster.
        tracking: Propagate labels along tracks; else each frame is labelled independently.
        propagation: Label a partly static object as a whole; else only its moving parts.
        field: Let the SVM's decision function label uncertain points; else they are static.
        refinement: Retrain the SVM with finer samples at its decision boundary until it converges.
        paper: Run the published method with these parameters, and no other stage. The switches do not apply.
    """

    cell: float | None = None
    see_through: bool = True
    pooling: bool = True
    tracking: bool = True
    propagation: bool = True
    field: bool = True
    refinement: bool = True
    paper: Paper | None = None

    def with_preset(self, preset: str) -> Settings:
        """Return these settings, with the default `Paper` if `preset` is "paper" and `paper` is not set."""
        require_preset(preset)
        paper = self.paper or (Paper() if preset == "paper" else None)
        return replace(self, paper=paper, see_through=self.see_through and not paper)

    def __post_init__(self) -> None:
        if self.cell is not None and not 0 < self.cell < inf:
            raise MovesiftError(f"cell is {self.cell}. It must be a finite length in metres, above zero.")
