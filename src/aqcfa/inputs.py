"""From what a user hands over, a text and a file, to a model and a sample."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from aqcfa.data.auxiliary import Roles
from aqcfa.data.declarations import as_list
from aqcfa.data.files import read_columns, read_text
from aqcfa.data.frames import continuous_from_frame, responses_from_frame
from aqcfa.data.matrices import continuous_from_matrix, refuse_matrix
from aqcfa.errors import DataError, ModelError
from aqcfa.estimation.catalogue import LISTWISE
from aqcfa.estimation.options import Options
from aqcfa.estimation.solution import Sample
from aqcfa.model.identification import check_identified
from aqcfa.model.specification import Setting, specify, variables
from aqcfa.model.table import Model

Text: TypeAlias = str | PathLike[str]
Data: TypeAlias = pd.DataFrame | Text


def read_inputs(text: Text, data: Data, options: Options) -> tuple[Model, Sample]:
    written, source = _model_text(text), _source(data)
    items, covariates = variables(written)
    roles = Roles(options.group, options.group_label, covariates, options.design)
    theta = options.parameterization == "theta"
    setting = Setting((), options.group_equal, options.group_partial, theta)

    def checked_model(setting: Setting) -> Model:
        model = specify(written, options.scaling, options.orthogonal, bool(options.std_lv), setting)
        check_identified(model, options.method.metric)
        return model

    if options.group is None:
        checked_model(setting)  # before a large file is read
    sample = _read_sample(source, items, roles, options)
    if people := sample.people:
        encoders = people.covariate_encoders.items()
        dummies = tuple((name, tuple(encoder.name_regressors(name))) for name, encoder in encoders)
        setting = setting._replace(groups=people.labels, dummies=dummies)
    model = checked_model(setting)
    paths = [
        name for name in (None if written is text else Path(text), source) if isinstance(name, Path)
    ]
    files = tuple(path.resolve() for path in paths if path.is_file())
    return model, replace(sample, files=files) if files else sample


def _model_text(model: Text) -> str:
    if isinstance(model, str) and re.search(r"=\s*~", model):
        return model
    try:
        return read_text(Path(model))
    except OSError:
        raise ModelError(
            f"{str(model)!r} is neither a readable file nor a model such as 'F =~ y1 + y2 + y3'."
        ) from None


def _source(data: Data) -> pd.DataFrame | Path:
    if isinstance(data, str | PathLike):
        return Path(data)
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"The data must be a DataFrame or a path, not {type(data).__name__}.")
    return data


def _read_sample(
    source: pd.DataFrame | Path, items: Sequence[str], roles: Roles, options: Options
) -> Sample:
    reading = options.encoding, [str(name) for name in as_list(options.names)]
    if any(reading) and not isinstance(source, Path):
        raise DataError("encoding and names say how to read a file, and the data are a DataFrame.")
    if options.n is not None:
        if as_list(options.missing_codes) or as_list(options.levels):
            raise DataError("missing and levels describe responses, and n says there are none.")
        return continuous_from_matrix(source, items, options.n, options.reverse, *reading)
    refuse_matrix(source, items, *reading)
    for name in set(roles.columns) & set(items):
        raise ModelError(f"{name} is an item, so it cannot also give the groups or the design.")
    columns = [*items, *roles.columns]
    frame = read_columns(source, columns, *reading) if isinstance(source, Path) else source
    if not len(frame):
        raise DataError("The data have no rows.")
    coding = options.missing_codes, options.levels, options.reverse
    if options.method.ordinal:
        return responses_from_frame(frame, items, *coding, options.treatment == LISTWISE, roles)
    return continuous_from_frame(frame, items, *coding, roles)
