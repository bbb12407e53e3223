"""The design factors: what a study can cross. `crossing` says what each does to a condition."""

from typing import Any, NamedTuple


class DesignFactor(NamedTuple):
    name: str  # its column in the tables
    key: str  # the config's list of its levels
    kind: type
    title: str
    heading: str = ""  # in a narrow column, if that is not its title
    # One that the paper held constant is a column only of a study that departs from the paper.
    is_further: bool = False
    papers_level: Any = None  # unless that depends on the number of factors


DESIGN_FACTORS = (
    DesignFactor("factors", "factors", int, "Factors"),
    DesignFactor("correlation", "correlations", float, "Correlation", "r"),
    DesignFactor("categories", "categories", int, "Categories", "Cat."),
    DesignFactor("distribution", "distributions", str, "Answers"),
    DesignFactor("n", "sample_sizes", int, "N"),
    DesignFactor("items", "items_per_factor", str, "Items", is_further=True),
    DesignFactor("loadings", "loadings", str, "Loadings", is_further=True),
    DesignFactor("shape", "distributions", str, "Answers' shape", "Shape", True, "none"),
    DesignFactor("true_link", "true_links", str, "True link", "", True, "probit"),
    DesignFactor("trait_skewness", "trait_skewness", float, "Trait skewness", "", True, 0),
    DesignFactor("latent_shape", "latent_shapes", str, "Latent shape", "", True, "normal"),
    DesignFactor("shaped", "shaped", str, "Shaped", "", True, "none"),
    DesignFactor("generator", "generators", str, "Generator", "", True, "none"),
    DesignFactor("missing_rate", "missing_rates", float, "Missing", "", True, 0),
    DesignFactor("missing_mechanism", "missing_mechanisms", str, "Mechanism", "", True, "none"),
    DesignFactor("fitted_model", "fitted_models", str, "Fitted model", "", True, "generating"),
)
PAPER_FACTORS = [factor.name for factor in DESIGN_FACTORS if not factor.is_further]
FURTHER_FACTORS = [factor.name for factor in DESIGN_FACTORS if factor.is_further]
# Files record these only where they depart from the paper, so that older files still agree.
OPTIONAL_FACTORS = ("shape", "latent_shape", "shaped", "generator")
PAPERS_LEVELS = {f.name: f.papers_level for f in DESIGN_FACTORS if f.papers_level is not None}
