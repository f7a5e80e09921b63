import numpy as np
import pymc as pm
import pytensor.tensor as pt

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.kernels.mixture import CLASSES
from selective_eval.cfbi.models.parts import *
from selective_eval.cfbi.priors import Priors

H = dict(
    skew=0.5,
    inc=0.0,
    w=0.7,
    bend=0.15,
    skill=0.3,
    trend=0.2,
    L=5.0,
    ls=0.8,
    reach=3.0,
    tie=1.0,
    s=0.3,
    delta=0.1,
    skinfo=0.05,
    deg=2,
    tail=1.0,
    tailsd=0.1,
    c=2.0,
)


def basis(g, ls, m, deg):
    K = np.exp(-0.5 * ((g[:, None] - g) / ls) ** 2)
    w = np.exp(-g * g / 2) + 0.02
    V = np.vander(g, deg + 1)
    P = np.eye(len(g)) - V @ np.linalg.solve(V.T @ (w[:, None] * V), V.T * w)
    e, U = np.linalg.eigh(P @ K @ P.T)
    return np.ascontiguousarray((U * np.sqrt(abs(e)))[:, ::-1][:, :m])


def flexible_model(data: ModelData, priors: Priors) -> None:
    h = {k: pm.Data("h_" + k, float(v)) for k, v in H.items()}
    g = np.linspace(-H["reach"], H["reach"], CLASSES)
    mid = (g[1:] + g[:-1]) / 2
    m = pm.modelcontext(None)
    m.add_coord("wave", range(4))
    m.add_coord("bendw", range(3))
    m.add_coord("hidden_class", range(CLASSES))
    m.add_coord("family", data.families)
    places = {name: place for place, name in enumerate(["", *data.families])}
    family = pm.Data("term_family", np.array([places[n] for n in data.design.families], dtype=int))
    ga = slopes(
        "refusal",
        data,
        pt.concatenate(
            [
                1 / pt.sqrt(variable(priors, "refusal_precision"))[None],
                variable(priors, "refusal_family_scale", "family"),
            ]
        )[family],
    )
    rho = variable(priors, "rho")
    lam = pm.Normal("lam", rho, h["s"])
    sc = pt.concatenate(
        [
            h["delta"] * pm.LogNormal("delta", 0, 1)[None],
            variable(priors, "failure_family_scale", "family"),
        ]
    )[family]
    I = pm.Data("fi", data.design.sums_of_squares(data.failure_information))
    sp = pt.sqrt(1 + sc**2 * I)
    mean = h["tie"] * lam * ga
    be = mean + sc / sp * pm.Normal("be_raw", 0, sp, dims="term")
    off = shrunk_normal(
        "refusal_intercept",
        variable(priors, "decider_scale"),
        pm.Data("di", decider_information(data)),
        "decider",
    )
    a = variable(priors, "decider_mean") + off
    b = variable(priors, "failure_level")
    inc = pt.exp(
        h["skew"] * pm.Normal("skew") * pm.Data("mid", mid)
        + h["inc"]
        * (pm.Data("B1", basis(mid, H["ls"], 4, 1)) * pm.Normal("inc_raw", dims="wave")).sum(1)
    )
    z = pt.concatenate([pt.zeros(1), inc.cumsum()])
    w0 = np.exp(-g * g / 2)
    w0 /= w0.sum()
    w = pt.exp(
        pm.Data("lw", -g * g / 2)
        + h["w"]
        * (pm.Data("B2", basis(g, H["ls"], 4, H["deg"])) * pm.Normal("w_raw", dims="wave")).sum(1)
    )
    w = w / w.sum()
    c = np.exp(-g * g)
    c /= c.sum()
    z = z - (pm.Data("c", c) * z).sum()
    z = z / (pm.Data("cg", c * g / (c @ g**2)) * z).sum()
    So = 1.7 / pt.sqrt(1 - rho**2)
    Sd = pt.sqrt(h["L"] ** 2 + 1.7**2)
    v = So * (
        rho * z
        + (h["tail"] * (lam - rho) + h["tailsd"] * pm.Normal("tailslope"))
        * (z - h["c"] * pt.tanh(z / h["c"]))
        + h["bend"]
        * (pm.Data("B3", basis(g, 1.2, 3, 1)) * pm.Normal("bend_raw", dims="bendw")).sum(1)
    )
    s = pm.HalfNormal("skill_scale") * h["skill"]
    k = pt.exp(
        shrunk_normal(
            "skill", s, pm.Data("skinfo", decider_information(data) * H["skinfo"]), "decider"
        )
        + h["trend"] * pm.Normal("skill_trend") * off
    )
    D = lambda n, x: pm.Deterministic(n, x, dims="hidden_class")
    observe(
        "mixture",
        data,
        (Sd * a, Sd * ga, So * b, So * be),
        pt.concatenate(
            [
                D("class_refusal_shift", h["L"] * z),
                D("class_failure_shift", v),
                D("class_share", w),
                pm.Deterministic("skill", k, dims="decider"),
            ]
        ),
    )
