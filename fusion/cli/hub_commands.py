"""The `fusion push` and `fusion deploy` commands."""

from typing import Annotated

import typer

from fusion.cli.flags import Public, Weights
from fusion.registry import MODELS
from fusion.runtime import configure_process


def push_models(
    repo: Annotated[str, typer.Argument(help="A model repository on the Hub, as OWNER/NAME.")],
    weights: Weights = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"One of {', '.join(MODELS)}; repeatable. Default: all models in --weights."),
    ] = None,
    public: Public = False,
) -> None:
    """Upload weights and their model card to the Hugging Face Hub."""
    from fusion.hub.client import check_token
    from fusion.publishing.push import push_weights

    configure_process()
    check_token(repo)
    revision = push_weights(repo, weights, only or (), public)
    print(f"Pushed. To use this commit: --weights {repo}@{revision}")


def deploy_space(
    space: Annotated[str, typer.Argument(help="A Space on the Hub, as OWNER/NAME.")],
    weights: Annotated[str, typer.Option(metavar="REPO[@REV]", help="The repository that the Space pulls from.")],
    source: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="DIR", help="The source of models missing from --weights. Default: as for fusion push."
        ),
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Make a new Space public; without a read token, the weights too.")
    ] = False,
    read_token: Annotated[
        str | None, typer.Option(envvar="FUSION_READ_TOKEN", help="For private weights; stored as the Space's secret.")
    ] = None,
    hardware: Annotated[
        str | None, typer.Option(help="Such as cpu-basic. Default for a new Space: zero-a10g (ZeroGPU).")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the steps without running them.")] = False,
) -> None:
    """Deploy the app to a Hugging Face Space, with its weights on the Hub."""
    from fusion.publishing.space import Deployment

    configure_process()
    deployment = Deployment(space, weights, source, public, read_token, hardware)
    if dry_run:
        print("This would:", *(f"- {step.text}" for step in deployment.steps), sep="\n")
    else:
        deployment.run(lambda text: print(text, flush=True))
        print(f"Deployed. The Space builds at {deployment.api.endpoint}/spaces/{space}")
