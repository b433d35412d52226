"""The serving benchmark's peer and limit, on the same FastAPI, uvicorn and Postgres commit.

The peer is a counterfactual GP as GPyTorch's tutorials would have it: one `ExactGP` for each of
five classes, conditioned once per request for all plans together. It is given what an able
engineer would give it: models built once, one torch thread, and no hop to a thread pool. Its
parameters are plausible and not fitted, which changes nothing about its speed.

The limit, `/canned`, commits the request and a ready-made answer, and sends that answer.
"""

import argparse
import gc
import json
import os
import uuid
from datetime import datetime

import gpytorch
import sqlalchemy as sa
import torch
import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

CLASSES = 5
LEVELS = (0.5, 0.9)


class Measurement(BaseModel):
    time: datetime
    signal: str
    value: float
    unit: str


class Given(BaseModel):
    kind: str
    start: datetime
    end: datetime | None


class History(BaseModel):
    measurements: list[Measurement]
    treatments: list[Given]


class Planned(BaseModel):
    kind: str
    start_hours: float
    duration_hours: float | None


class Plan(BaseModel):
    name: str
    treatments: list[Planned]


class Body(BaseModel):
    patient: dict
    as_of: datetime
    history: History
    plans: list[Plan]
    horizon_hours: float = 72
    step_hours: float = 1


class ClassGP(gpytorch.models.ExactGP):
    """Log creatinine. The inputs are the hour, and the short and long responses to dialysis."""

    def __init__(self, level):
        super().__init__(None, None, gpytorch.likelihoods.GaussianLikelihood())
        kernels = gpytorch.kernels
        self.mean_module = gpytorch.means.LinearMean(3)
        slow, fast = (kernels.MaternKernel(nu, active_dims=[0]) for nu in (1.5, 0.5))
        self.covar_module = kernels.ScaleKernel(slow) + kernels.ScaleKernel(fast)
        slow.lengthscale, fast.lengthscale = 72.0, 12.0
        self.covar_module.kernels[0].outputscale = 0.2
        self.covar_module.kernels[1].outputscale = 0.01
        self.likelihood.noise = 0.004
        self.mean_module.initialize(weights=torch.tensor([[0.0], [-0.6], [-0.2]]), bias=level)

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean_module(x), self.covar_module(x))


def inputs(hours, runs):
    starts, ends = torch.tensor(runs, dtype=torch.float64).reshape(-1, 2).T
    since_start, since_end = ((hours[:, None] - edge).clamp_min(0) for edge in (starts, ends))
    responses = [((-since_end / h).exp() - (-since_start / h).exp()).sum(1) for h in (6, 48)]
    return torch.stack([hours, *responses], 1)


def class_posteriors(models, past, logs, future):
    """Each class's weight, and its mean and variance at every plan's hours."""
    evidence, means, variances = [], [], []
    for model in models:
        model.set_train_data(past, logs, strict=False)
        evidence.append(model.likelihood(model.forward(past)).log_prob(logs))
        predicted = model.likelihood(model(future))
        means.append(predicted.mean)
        variances.append(predicted.variance)
    return torch.stack(evidence).softmax(0), torch.stack(means), torch.stack(variances)


@torch.no_grad()
def forecast(models, body):
    def hour(time):
        return ((time or body.as_of) - body.as_of).total_seconds() / 3600

    results = [each for each in body.history.measurements if each.signal == "creatinine"]
    past_hours, values = torch.tensor([(hour(r.time), r.value) for r in results]).double().T
    given = [(hour(run.start), hour(run.end)) for run in body.history.treatments]
    points = round(body.horizon_hours / body.step_hours) + 1
    hours = torch.linspace(0, body.horizon_hours, points, dtype=torch.float64)
    futures = [
        inputs(hours, given + [_run(each, body.horizon_hours) for each in plan.treatments])
        for plan in body.plans
    ]
    weights, means, variances = class_posteriors(
        models, inputs(past_hours, given), values.log(), torch.cat(futures)
    )
    # The mixture's first two moments give its bands.
    mean = (weights @ means).view(len(futures), -1)
    sd = ((weights @ (variances + means**2)).view_as(mean) - mean**2).sqrt()
    return {
        "hours": hours.tolist(),
        "plans": [_curves(plan.name, mean[n], sd[n]) for n, plan in enumerate(body.plans)],
        "contrasts": (mean[1:].exp() - mean[0].exp()).tolist(),
    }


def _run(planned, horizon_h):
    return planned.start_hours, planned.start_hours + (planned.duration_hours or horizon_h)


def _curves(name, mean, sd):
    def numbers(logs):
        return logs.exp().round(decimals=3).tolist()

    widths = torch.special.ndtri(0.5 + torch.tensor(LEVELS) / 2)
    bands = [{"lower": numbers(mean - z * sd), "upper": numbers(mean + z * sd)} for z in widths]
    return {
        "name": name,
        "mean": numbers(mean + sd**2 / 2),
        "median": numbers(mean),
        "bands": bands,
    }


def create_app(database_url):
    engine = sa.create_engine(sa.make_url(database_url).set(drivername="postgresql+psycopg"))
    columns = [sa.Column(name, sa.Text) for name in ("request", "response")]
    log = sa.Table("log", sa.MetaData(), sa.Column("id", sa.Text, primary_key=True), *columns)
    log.create(engine)
    models = [ClassGP(0.5 * n - 0.3).double().eval() for n in range(CLASSES)]
    app = FastAPI()

    def committed(request, response):
        with engine.begin() as connection:
            row = {"id": str(uuid.uuid4()), "request": request, "response": response}
            connection.execute(log.insert(), row)
        return Response(response, media_type="application/json")

    @app.post("/v1/forecasts")
    async def peer(body: Body):
        return committed(body.model_dump_json(), json.dumps(forecast(models, body)))

    @app.put("/canned")
    async def can(request: Request):
        app.state.answer = (await request.body()).decode()

    @app.post("/canned")
    async def limit(request: Request):
        return committed((await request.body()).decode(), app.state.answer)

    @app.get("/readyz")
    async def ready():
        return {}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    torch.set_num_threads(1)
    service = create_app(os.environ["RENALCAST_DATABASE_URL"])
    gc.freeze()
    uvicorn.run(service, port=parser.parse_args().port, access_log=False, timeout_keep_alive=600)
