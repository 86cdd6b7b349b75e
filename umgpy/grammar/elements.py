"""The elements of a graph. Each is checked alone here; the rules check them together."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from umgpy.grammar.base import Element, Name, Names, Reference
from umgpy.grammar.expressions import Expression
from umgpy.grammar.families import FAMILIES, Family, Link, Slot, Support

Role = Literal["random", "deterministic", "parameter", "constant"]
EdgeKind = Literal["dependence", "covariance", "assignment", "mixing"]

SLOT_FIELDS: dict[Slot, str] = {
    "mean": "intercept",
    "variance": "variance",
    "dispersion": "dispersion",
    "thresholds": "thresholds",
    "guessing": "guessing",
    "proportions": "proportions",
    "autocorrelation": "autocorrelation",
}
"""The field of a distribution that holds each slot's constant term."""


class Plate(Element):
    """Replication. Its units come from id columns, from a list of item columns, or else from the rows."""

    name: Name
    index: Name | None = Field(default=None, description="The subscript letter; chosen from the nesting if left out.")
    within: Names = Field(default=(), description="The plates that it lies directly within.")
    column: Names = Field(default=(), description="Id columns. A unit is one of their values within one parent unit.")
    items: Names = Field(default=(), description="Columns of wide data, one for each unit.")
    size: int | None = Field(default=None, ge=0, description="The number of units, once data are bound.")
    units: tuple[str, ...] | None = Field(
        default=None,
        description="The units' labels once data are bound, kept only if it has parameters or cluster means.",
    )
    unit_words: tuple[tuple[str, str], ...] = Field(
        default=(), description="Some ids or items, each with words for figures and tables, as plain text."
    )

    @model_validator(mode="after")
    def _has_one_source_of_units(self) -> Self:
        if self.column and self.items:
            raise ValueError("units come from id columns or from a list of items, not both")
        if any(len(set(names)) < len(names) for names in (self.column, self.items)):
            raise ValueError("a column is listed twice")
        return self


class Distribution(Element):
    """A family and link, with the constant term of each slot. Edges add the other terms."""

    family: Annotated[Family, BeforeValidator(lambda v: "normal" if v == "gaussian" else v)] = "normal"
    link: Link | None = None
    intercept: Reference | None = None
    variance: Reference | None = None
    dispersion: Reference | None = Field(default=None, description="Negative binomial θ, or gamma shape.")
    thresholds: Name | None = None
    guessing: Reference | None = None
    proportions: Name | None = None
    autocorrelation: Reference | None = Field(default=None, description="The AR(1) correlation one time unit apart.")
    variance_link: Literal["identity", "log"] = "identity"
    series: Name | None = Field(default=None, description="The plate that delimits a serial correlation's series.")
    uncorrelated: bool = Field(default=False, description="The components of a factor's random slope do not covary.")
    event: str | None = Field(
        coerce_numbers_to_str=True, default=None, description="The level of a binary outcome that counts as 1."
    )
    prior: bool = Field(default=False, description="Inside a plate: a prior for each unit's own parameter.")
    on_sd: bool = Field(default=False, description="A variance's prior is stated for its square root.")
    awaits_data: bool = Field(default=False, description="A prior's constants are in standard units until a fit.")
    centred: bool = Field(default=False, description="An intercept's prior, or its SD's, is stated amid the data.")
    exceptions: tuple[tuple[Name, Name], ...] = Field(
        default=(), description="Single values of a many-valued parameter, named as in tidy(), with their own priors."
    )


class Override(Element):
    """In one unit of its plate, a parameter is a fixed number or another parameter."""

    unit: int | str = Field(description="The unit's position from 0, or its label.")
    to: Reference


class Spread(Element):
    """A continuous column over the analysed rows."""

    mean: float
    sd: float
    low: float
    high: float

    @property
    def is_two_valued(self) -> bool:
        """Only then is the variance the largest that the range and mean allow."""
        return self.sd**2 >= (self.high - self.mean) * (self.mean - self.low) * (1 - 1e-9)


class Vertex(Element):
    """A quantity. Whether it is observed, its support and its role decide how it is drawn."""

    name: Name
    role: Role = "random"
    observed: bool = False
    support: Support | None = Field(default=None, description="Left out, the data decide.")
    plates: Names = Field(default=(), description="The innermost plates that hold it.")
    level_stated: bool = Field(default=True, description="If false, binding moves it out to the level where it varies.")
    distribution: Distribution | None = None
    expression: Expression | None = None
    value: float | None = Field(default=None, description="A constant's value.")
    column: Name | None = Field(default=None, description="The data column, where it differs from the name.")
    transform: Expression | None = Field(
        default=None, description="How an observed vertex's values come from data columns, which its names stand for."
    )
    levels: tuple[str, ...] | None = Field(default=None, description="Categories in order, the reference first.")
    item_levels: tuple[tuple[str, ...], ...] | None = Field(default=None, description="Categories of each item.")
    item_level_labels: tuple[tuple[str, ...], ...] | None = Field(default=None, description="Words for each of those.")
    ordered: bool = Field(default=False, description="An ordered factor, which takes polynomial contrasts.")
    term: Names | None = Field(
        default=None, description="The vertices of the formula term that it is the coefficient of; none: the intercept."
    )
    overrides: tuple[Override, ...] = ()
    implicit: bool = Field(default=False, description="Made to fill a gap, and removed when nothing uses it any more.")
    label: str | None = Field(default=None, description="Words for figures and tables, as plain text.")
    level_labels: tuple[str, ...] | None = Field(default=None, description="Words for each level, as plain text.")
    symbol: str | None = Field(default=None, description="A symbol such as 'eta_1', in place of the derived one.")
    spread: Spread | None = None

    @model_validator(mode="after")
    def _fields_suit_the_role(self) -> Self:
        if (self.role == "constant") != (self.value is not None):
            raise ValueError("a constant has a value, and no other vertex does")
        if self.distribution and self.role != "random":
            raise ValueError(f"a {self.role} vertex has no distribution")
        if self.expression and self.role != "deterministic":
            raise ValueError("only a deterministic vertex has an expression")
        if self.transform and not (self.observed and self.role == "random"):
            raise ValueError("only an observed random vertex has a transform")
        if self.observed and self.role == "parameter":
            raise ValueError("a parameter is never observed")
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise ValueError("levels must differ from each other")
        if self.level_labels and len(self.level_labels) != len(self.levels or ()):
            raise ValueError("there must be one label for each level")
        if self.item_level_labels and [*map(len, self.item_level_labels)] != [*map(len, self.item_levels or ())]:
            raise ValueError("there must be one label for each level of each item")
        return self

    @property
    def is_covariate(self) -> bool:
        return self.role == "random" and self.observed and self.distribution is None

    @property
    def is_outcome(self) -> bool:
        return self.observed and self.distribution is not None

    @property
    def is_latent(self) -> bool:
        """A white vertex inside a plate: a random effect, a factor or a latent class."""
        return self.role == "random" and not self.observed and not self.has_prior

    @property
    def is_class(self) -> bool:
        return self.is_latent and self.support == "categorical"

    @property
    def has_prior(self) -> bool:
        """A parameter with a prior: outside all plates, or marked as a prior that each unit has alike."""
        if self.role != "random" or self.observed:
            return False
        return not self.plates or (self.distribution is not None and self.distribution.prior)

    @property
    def is_parameter(self) -> bool:
        """A free quantity, with or without a prior."""
        return self.role == "parameter" or self.has_prior

    @property
    def has_levels(self) -> bool:
        """Whether its values are named categories; a count is categorical in support but has none."""
        if self.distribution:
            return FAMILIES[self.distribution.family].has_levels
        return self.support == "categorical"


class Coding(Element):
    """Which factors behind an edge get a column for every level. The others get contrasts."""

    full: Names = ()
    full_unless: tuple[tuple[Name, tuple[Name, ...]], ...] = Field(
        default=(),
        description="With no intercept the first factor is coded in full. Until the data say which vertices are "
        "factors, each candidate is listed with those that come before it.",
    )


class Edge(Element):
    """A dependence, covariance, assignment or mixing edge."""

    kind: EdgeKind = "dependence"
    source: Name
    target: Name
    coefficient: Reference | None = Field(default=None, description="The multiplier, or a covariance edge's value.")
    slot: Slot = "mean"
    coding: Coding | None = None
    partial: bool = Field(default=False, description="A covariance edge that stands for a partial correlation.")
    regression: bool = Field(default=False, description="A dependence on a latent vertex that does not measure it.")

    @model_validator(mode="after")
    def _fields_suit_the_kind(self) -> Self:
        if self.kind in ("assignment", "mixing") and self.coefficient is not None:
            raise ValueError(f"{self.kind} edges have no coefficient")
        if self.kind != "dependence" and (self.slot != "mean" or self.coding or self.regression):
            raise ValueError("only a dependence edge has a slot or a coding, or is a regression")
        if self.partial and self.kind != "covariance":
            raise ValueError("only a covariance edge can be partial")
        return self

    def __str__(self) -> str:
        return f"{self.source} {'<->' if self.kind == 'covariance' else '->'} {self.target}"


class Block(Element):
    """Covarying vertices that share a rotation or an LKJ prior."""

    name: Name
    vertices: Names
    indicators: Names = Field(
        default=(), description="The vertices whose loadings a rotation sees. Left out, all that the factors point to."
    )
    rotation: Literal["geomin", "oblimin", "varimax", "none"] | None = None
    epsilon: float | None = Field(default=None, gt=0, description="Geomin's smoothing constant.")
    lkj: float | None = Field(default=None, gt=0, description="The η of an LKJ prior on the correlations.")


class Hint(Element):
    """Where a diagram should put a vertex: a row and column, or a pinned position in points."""

    vertex: Name
    row: int | None = None
    column: float | None = None
    position: tuple[float, float] | None = None


class Value(Element):
    """An estimate of one scalar parameter, named as in `tidy()`."""

    name: Name
    estimate: float
    se: float | None = None
    low: float | None = None
    high: float | None = None
    standardised: float | None = None
