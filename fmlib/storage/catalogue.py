"""The parts that a file may name, and the fields that it stores for each. This table is the file format."""

from typing import NamedTuple

from fmlib.distributions import Gaussian, GaussianMixture, VonMisesFisher, VonMisesFisherMixture
from fmlib.distributions.sampling import Empirical
from fmlib.model import Model, Problem
from fmlib.model.conditions import LabelEncoder
from fmlib.model.course import Course
from fmlib.model.encoders import SummaryEncoder
from fmlib.model.moments import Moments
from fmlib.model.nets.cues import Cues
from fmlib.model.nets.manifold import ManifoldMLP
from fmlib.model.nets.mlp import MLP
from fmlib.model.nets.patterns import PatternSkip
from fmlib.model.nets.product import ProductMLP
from fmlib.model.nets.regression_skip import RegressionSkip
from fmlib.model.nets.residual import ResidualMLP, SequenceNet
from fmlib.model.nets.skip import GaussianField, GaussianSkip
from fmlib.model.nets.snapshots import SnapshotNet
from fmlib.model.nets.summary import ConvSummary
from fmlib.model.nets.table import TableNet
from fmlib.model.nets.tokens import TokenNet
from fmlib.model.nets.transformer import Transformer
from fmlib.model.nets.unet import UNet
from fmlib.model.objectives.denoising import Denoising
from fmlib.model.objectives.joint import Joint
from fmlib.model.objectives.jump import Jump
from fmlib.model.objectives.meanflow import MeanFlow
from fmlib.model.objectives.one_step import OneStep
from fmlib.model.objectives.prediction import Prediction
from fmlib.model.objectives.unmasking import Unmasking
from fmlib.model.objectives.velocity import Velocity
from fmlib.paths import BridgePath, CosinePath, LinearPath, PolynomialPath, VariancePreservingPath
from fmlib.schema import Schema
from fmlib.schema.bins import Bins
from fmlib.schema.bounds import Bound
from fmlib.schema.column_types import CategoryType, DateType, DurationType, NumberType
from fmlib.schema.grids import Grid
from fmlib.schema.histograms import Histogram
from fmlib.schema.labels import ArrayLabels, Labels
from fmlib.schema.levels import Atom, Levels, Whole
from fmlib.schema.moats import Moat
from fmlib.schema.scales import Scale
from fmlib.schema.scores import NormalScores
from fmlib.schema.tails import Tails
from fmlib.schema.tokenised import Tokenised
from fmlib.schema.units import Standardised, Units
from fmlib.spaces.cells import Cells, Vocabulary
from fmlib.spaces.euclidean import Euclidean, StandardNormal
from fmlib.spaces.product import Product, ProductSource
from fmlib.spaces.rare_pairs import RarePairs
from fmlib.spaces.sphere import Sphere, UniformSphere
from fmlib.spaces.tokens import Tokens, TokenSource
from fmlib.spaces.torus import Torus, UniformTorus
from fmlib.training.history import History


class Kind(NamedTuple):
    """A class, and the names of the attributes that are stored and then passed to it."""

    build: type
    fields: str = ""


CATALOGUE = {
    # The schema.
    "Schema": Kind(Schema, "units columns labels types"),
    "Units": Kind(Units, "shape dtype"),
    "Standardised": Kind(Standardised, "shape dtype scale kept mixing levels"),
    "Scale": Kind(Scale, "mean std warps"),
    "Bound": Kind(Bound, "column low high width stiffness others"),
    "Tails": Kind(Tails, "centre width"),
    "NormalScores": Kind(NormalScores, "column knots scores"),
    "Levels": Kind(Levels, "column values"),
    "Whole": Kind(Whole, "column low high"),
    "Atom": Kind(Atom, "column value low high"),
    "Moat": Kind(Moat, "column centre radius width"),
    "Tokenised": Kind(Tokenised, "shape dtype bins space"),
    "Bins": Kind(Bins, "atoms histogram grid ordered gaps"),
    "Histogram": Kind(Histogram, "edges scales limits"),
    "Grid": Kind(Grid, "origin step decimals"),
    "NumberType": Kind(NumberType, "dtype boolean"),
    "CategoryType": Kind(CategoryType, "dtype categories ordered"),
    "DateType": Kind(DateType, "dtype zone format"),
    "DurationType": Kind(DurationType, "dtype"),
    "Labels": Kind(Labels, "names named classes scale"),
    "ArrayLabels": Kind(ArrayLabels, "shape scale"),
    # The model.
    "Model": Kind(Model, "net problem objective encoder"),
    "Problem": Kind(Problem, "space path shape source independent conditions"),
    "LabelEncoder": Kind(LabelEncoder, "classes optional"),
    "SummaryEncoder": Kind(SummaryEncoder, "summary shape features with_codes optional moments"),
    "Moments": Kind(Moments, "centre spread"),
    "History": Kind(History, "steps stopped held_out"),
    "Course": Kind(Course, "times groups means stds"),
    "SnapshotNet": Kind(SnapshotNet, "population motion course"),
    # Spaces.
    "Euclidean": Kind(Euclidean),
    "Sphere": Kind(Sphere),
    "Torus": Kind(Torus),
    "Tokens": Kind(Tokens, "vocab_size masked"),
    "Product": Kind(Product, "spaces sizes"),
    "Cells": Kind(Cells, "vocabularies rare_pairs"),
    "RarePairs": Kind(RarePairs, "tokens offsets"),
    "Vocabulary": Kind(Vocabulary, "counts ordered gaps"),
    # Paths.
    "LinearPath": Kind(LinearPath),
    "CosinePath": Kind(CosinePath),
    "PolynomialPath": Kind(PolynomialPath, "n"),
    "VariancePreservingPath": Kind(VariancePreservingPath, "beta_min beta_max"),
    "BridgePath": Kind(BridgePath, "scale"),
    # Sources.
    "StandardNormal": Kind(StandardNormal, "shape"),
    "UniformSphere": Kind(UniformSphere, "dim"),
    "UniformTorus": Kind(UniformTorus, "shape"),
    "TokenSource": Kind(TokenSource, "space shape"),
    "ProductSource": Kind(ProductSource, "space"),
    "Gaussian": Kind(Gaussian, "mean std"),
    "GaussianMixture": Kind(GaussianMixture, "means stds weights"),
    "VonMisesFisher": Kind(VonMisesFisher, "mean concentration"),
    "VonMisesFisherMixture": Kind(VonMisesFisherMixture, "means concentrations weights"),
    "Empirical": Kind(Empirical, "points"),
    # Objectives.
    "Velocity": Kind(Velocity),
    "Prediction": Kind(Prediction, "quantity output"),
    "MeanFlow": Kind(MeanFlow),
    "OneStep": Kind(OneStep),
    "Denoising": Kind(Denoising),
    "Jump": Kind(Jump, "share components"),
    "Joint": Kind(Joint),
    "Unmasking": Kind(Unmasking),
    # Networks.
    "MLP": Kind(MLP, "dim hidden depth features frequency conditions outputs harmonics gated"),
    "GaussianField": Kind(GaussianField, "path moments"),
    "GaussianSkip": Kind(GaussianSkip, "net path moments"),
    "PatternSkip": Kind(PatternSkip, "net path moments patterns variances"),
    "RegressionSkip": Kind(RegressionSkip, "net path means slopes variances axes unseen"),
    "ResidualMLP": Kind(ResidualMLP, "dim hidden depth conditions shared"),
    "SequenceNet": Kind(SequenceNet, "shape hidden patch conditions"),
    "ConvSummary": Kind(ConvSummary, "shape channel_axis"),
    "UNet": Kind(UNet, "shape widths patch conditions hinted"),
    "Transformer": Kind(Transformer, "shape patch width depth heads conditions"),
    "ManifoldMLP": Kind(ManifoldMLP, "space shape hidden features finest conditions"),
    "TokenNet": Kind(TokenNet, "vocab_size length width depth reach conditions"),
    "TableNet": Kind(TableNet, "space correlation width depth cosines dropout conditions evened cues"),
    "Cues": Kind(Cues, "columns tokens conditions means stds"),
    "ProductMLP": Kind(ProductMLP, "space hidden conditions features frequency harmonics gated baseline"),
}
#: The name under which each class is stored.
NAMES = {kind.build: name for name, kind in CATALOGUE.items()}
