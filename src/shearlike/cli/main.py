"""The `shearlike` command. Heavy libraries are imported by the commands that use them."""

import typer

from shearlike.cli.assess import assess, reproduce
from shearlike.cli.blind import blind, unblind
from shearlike.cli.check import check
from shearlike.cli.covariance import covariance
from shearlike.cli.fetch import fetch
from shearlike.cli.init import init
from shearlike.cli.measure import measure
from shearlike.cli.mocks import mocks
from shearlike.cli.plot import plot
from shearlike.cli.report import report
from shearlike.cli.running import plain_errors
from shearlike.formats.shipped import shipped_root

app = typer.Typer(
    help="Cosmic-shear likelihoods for CosmoSIS.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
)


def path() -> None:
    """Print the folder that holds the CosmoSIS modules."""
    print(shipped_root() / "modules")


for command in (
    init,
    fetch,
    covariance,
    blind,
    unblind,
    mocks,
    measure,
    assess,
    plot,
    report,
    check,
    reproduce,
    path,
):
    # Left to itself, the list of commands cuts each summary short.
    summary = (command.__doc__ or "").partition("\n")[0]
    app.command(short_help=summary)(plain_errors()(command))
