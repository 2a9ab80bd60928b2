"""Reading the output of every sampler, and what `shearlike plot` makes of it."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from cosmosis import Inifile, run_cosmosis
from typer.testing import CliRunner

from shearlike.cli.main import app
from shearlike.errors import InputError
from shearlike.formats.chains import read_chain
from shearlike.reports.named_chains import named_chains
from shearlike.reports.report import MOST_CHAINS
from support import chains
from support.chains import MEAN, SIGMA, draws, written

POINTS, POST = draws(2400)
EVEN = np.ones(len(POST))
LIKELIHOOD = """
import numpy as np
def setup(options):
    return np.array([options.get_double("module_options", "omega_m", 0.3), 0.8])
def execute(block, mean):
    point = np.array([block["cosmological_parameters", name] for name in ("omega_m", "sigma_8")])
    precision = np.diag([0.02**-2, 0.03**-2])
    block["data_vector", "toy_theory"] = point
    block["data_vector", "toy_inverse_covariance"] = precision
    block["likelihoods", "toy_like"] = -(point - mean) @ precision @ (point - mean) / 2
    return 0
"""


def plot(*arguments):
    result = CliRunner().invoke(app, ["plot", "--no-fit", "--overwrite", *map(str, arguments)])
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    return result


def assert_posterior(chain, mean=MEAN, tolerance=0.15):
    for name, centre, sigma in zip(("omega_m", "sigma_8"), mean, SIGMA, strict=True):
        assert chain.mean(name) == pytest.approx(centre, abs=tolerance * sigma)
        assert chain.std(name) == pytest.approx(sigma, rel=tolerance)


def run(folder, sampler, options=None, *, omega_m=0.3, **output):
    """CosmoSIS itself, on a Gaussian likelihood. σ8's prior is a Gaussian too wide to matter."""
    np.random.seed(0)  # noqa: NPY002
    (folder / "toy_gaussian.py").write_text(LIKELIHOOD)
    (folder / "values.ini").write_text(
        "[cosmological_parameters]\nomega_m = 0.2 0.3 0.4\nsigma_8 = 0.65 0.8 0.95\n"
    )
    sections = {
        "runtime": {"sampler": sampler, "verbosity": "silent"},
        "output": {"filename": folder / f"{sampler}.txt", **output},
        "pipeline": {"modules": "toy", "values": folder / "values.ini"},
        "toy": {"file": folder / "toy_gaussian.py", "omega_m": omega_m},
        sampler: options or {},
    }
    override = {(s, key): str(value) for s, keys in sections.items() for key, value in keys.items()}
    assert run_cosmosis(Inifile(None, override=override)) == 0
    return folder / f"{sampler}.txt"


@pytest.mark.parametrize(
    ("sampler", "options", "output", "tolerance"),
    [
        ("grid", {"nsample_dimension": 20}, {"delimiter": ","}, 1e-3),
        ("apriori", {"nsample": 4000}, {}, 0.15),
        ("fisher", {}, {}, 1e-6),
        (
            "metropolis",
            {"samples": 8000, "tuning_frequency": 200, "tuning_grace": 200, "tuning_end": 1000},
            {"format": "cosmomc"},
            0.15,
        ),
    ],
)
def test_what_cosmosis_itself_writes(tmp_path, sampler, options, output, tolerance):
    chain = read_chain(run(tmp_path, sampler, options, **output))
    assert chain.converged, chain.verdict
    assert ("Converged" in chain.verdict) == (sampler != "fisher")
    assert chain.names == chains.NAMES
    assert_posterior(chain, tolerance=tolerance)
    if sampler != "fisher":
        assert chain.best()[chains.NAMES[0]] == pytest.approx(0.3, abs=0.01)


def test_a_grid_s_intervals_and_contours_are_not_limited_to_its_steps(tmp_path):
    chain = read_chain(run(tmp_path, "grid", {"nsample_dimension": 20}))
    assert chain.interval("omega_m") == pytest.approx((0.28, 0.32), abs=4e-4)
    density = chain.to_getdist().get2DDensity("omega_m", "sigma_8")
    inner = np.sum(density.getContourLevels([0.6827])[0] < density.P) * density.spacing
    assert inner == pytest.approx(2.296 * np.pi * SIGMA.prod(), rel=0.08)


def test_a_grid_that_misses_the_posterior_s_width_fails(tmp_path):
    assert "too coarse" in read_chain(run(tmp_path, "grid", {"nsample_dimension": 6})).failures[0]


def test_a_best_fit_has_no_error_bars(tmp_path):
    path = run(tmp_path, "maxlike", omega_m=0.32)
    result, chain = plot(path), read_chain(path)
    assert (result.exit_code, chain.converged) == (0, False)
    assert "best value" in result.output
    assert list(chain.best().values())[:2] == pytest.approx([0.32, 0.8], abs=1e-3)
    with pytest.raises(InputError, match="not a sample of the posterior"):
        chain.std("omega_m")


def test_importance_sampling_of_a_markov_chain_drops_its_burn_in(tmp_path):
    points = POINTS.copy()
    points[:160] = [0.31, 0.9] + (points[:160] - MEAN) / 10
    post = chains.gaussian((points - MEAN) / SIGMA)
    old = written(tmp_path / "old.txt", "emcee", points, header="#walkers=8\n", post=post)
    path = run(tmp_path, "importance", {"input": old}, omega_m=0.31)
    chain = read_chain(path)
    assert chain.converged
    assert chain.burn_in >= 20
    assert_posterior(chain, [0.31, 0.8])
    old.unlink()
    assert "cannot be judged without" in read_chain(path).failures[0]


TILT = (POINTS[:, 0] - 0.3) / 0.02 / 4  # as a log weight, this moves Ωm by σ / 4


@pytest.mark.parametrize(
    ("sampler", "columns"),
    [
        ("nautilus", {"log_weight": 2 * TILT - 900, "prior": EVEN, "post": POST}),
        ("pocomc", {"post": POST, "log_weight": 2 * TILT}),
        ("multinest", {"like": POST, "weight": np.exp(2 * TILT)}),
        ("pmc", {"component": EVEN, "post": POST, "log_weight": 2 * TILT}),
        (
            "importance",
            {"old_log_weight": TILT, "old_post": POST, "log_weight": TILT, "post": POST},
        ),
        ("importance", {"old_weight": np.exp(TILT), "log_weight": TILT, "post": POST}),
        ("apriori", {"prior": POST, "post": POST + 2 * TILT}),
        ("a_new_sampler", {"post": POST, "weight": np.exp(2 * TILT)}),
    ],
)
def test_each_sampler_s_weights(tmp_path, sampler, columns):
    chain = read_chain(written(tmp_path / "chain.txt", sampler, POINTS, **columns))
    assert chain.converged
    assert chain.names == chains.NAMES
    assert chain.mean("omega_m") == pytest.approx(
        np.average(POINTS[:, 0], weights=np.exp(2 * TILT))
    )
    assert chain.limits[chains.NAMES[1]] == (0.5, 1.1)


@pytest.mark.parametrize("place", ["header", "footer"])
def test_only_the_last_nsample_rows_count(tmp_path, place):
    lines = {"footer": "#complete=1\n"}
    lines[place] = "#nsample=2400\n" + lines.get(place, "")
    points = np.vstack([POINTS[:300] + 0.1, POINTS])
    path = written(tmp_path / "chain.txt", "multinest", points, **lines, weight=np.ones(2700))
    np.testing.assert_array_equal(read_chain(path).samples, POINTS)


def test_a_row_with_nan_is_dropped_and_counted(tmp_path):
    points = POINTS.copy()
    points[1000, 1] = np.nan
    path = written(tmp_path / "chain.txt", "zeus", points, header="#walkers=6\n", post=POST)
    chain = read_chain(path)
    assert (chain.missing_rows, len(chain)) == (1, 2399 - 6 * chain.burn_in)
    assert chain.converged
    assert "holding NaN or infinity: 1." in chain.verdict
    assert chain.mean("S_8") == pytest.approx(0.8, abs=0.003)


@pytest.mark.parametrize(
    ("footer", "message"),
    [
        ("", "not complete"),
        ("0.3\t0.", "not complete"),
        ("#complete=1\n0.3\t0.8\t0\t0\n", "not complete"),
        ("#converged=False\n#complete=1\n", "Raise max_samples"),
        ("#nsample=3000\n#complete=1\n", "2400 of its 3000 rows"),
    ],
)
def test_an_unfinished_chain_is_not_converged(tmp_path, footer, message):
    path = written(
        tmp_path / "a.txt", "nautilus", POINTS, footer=footer, log_weight=EVEN, post=POST
    )
    chain = read_chain(path)
    assert chain.verdict.startswith("NOT converged")
    assert message in chain.verdict
    assert_posterior(chain)


def test_the_files_of_mpi_ranks_are_compared_as_one_chain(tmp_path):
    for rank in (1, 2, 3):
        points, post = draws(1000 + rank, seed=rank)
        footer = "#complete=1\n" * (rank == 1)
        written(tmp_path / f"chain_{rank}.txt", "metropolis", points, footer=footer, post=post)
    for name in ("chain", "chain.txt", "chain_2.txt"):
        chain = read_chain(tmp_path / name)
        assert (chain.walkers, chain.converged) == (3, True)
    result = plot(*sorted(tmp_path.glob("*.txt")))
    assert (result.exit_code, result.output.count("Converged")) == (0, 1)
    written(tmp_path / "chain_3.txt", "metropolis", points + SIGMA, post=post)
    assert not read_chain(tmp_path / "chain_1.txt").converged
    lone = tmp_path / "chain_1.txt"
    lone.write_text(lone.read_text().replace("chain.txt", "chain_1.txt"))
    assert read_chain(lone).walkers == 1


def test_a_run_on_many_ranks_is_one_chain_but_two_selections_of_it_are_two(tmp_path):
    for rank in range(1, MOST_CHAINS + 3):
        points, post = draws(20, seed=rank)
        written(tmp_path / f"chain_{rank}.txt", "metropolis", points, post=post)
    paths = [*tmp_path.glob("*.txt"), tmp_path / "chain"]
    ((chain, _),) = named_chains(paths, most=MOST_CHAINS).values()
    assert chain.walkers == MOST_CHAINS + 2
    halves = [chain.select(chain.samples[:, 0] > 0.3), chain.select(chain.samples[:, 0] <= 0.3)]
    assert list(named_chains(halves)) == ["chain 1", "chain 2"]
    with pytest.raises(InputError, match="over 1 chains"):
        named_chains(halves, most=1)


def test_fits_output(tmp_path):
    table = fits.table_to_hdu(Table([*POINTS.T, POST], names=[*chains.NAMES, "post"]))
    table.header.update(SAMPLER="emcee", WALKERS="8", N_VARIED=2, COMPLETE="1")
    for line in chains.SETTINGS.splitlines():
        table.header.add_comment(line[3:])
    table.writeto(tmp_path / "chain.fits")
    chain = read_chain(tmp_path / "chain.fits")
    assert (chain.walkers, chain.converged) == (8, True)
    assert chain.fixed == {"cosmological_parameters--h0": 0.7}
    assert_posterior(chain)


@pytest.mark.parametrize("weights", [1 + (TILT > 0), np.exp(TILT)])
def test_getdist_s_own_format(tmp_path, weights):
    import getdist

    saved = getdist.MCSamples(
        samples=np.column_stack([POINTS[:, 0] ** 2, POINTS]),
        weights=weights,
        loglikes=-POST,
        names=["square*", "omegam", "sigma8"],
        ranges={"omegam": (0, 1)},
    )
    saved.saveAsText(str(tmp_path / "run"))
    for name in ("run", "run.txt"):
        chain = read_chain(tmp_path / name, burn_in=0)
        assert (chain.names, chain.varied) == (["omegam", "sigma8", "square"], 2)
        assert (chain.converged, chain.limits["omegam"]) == (True, (0, 1))
        assert chain.mean("omega_m") == pytest.approx(saved.mean("omegam"))
        assert chain.posterior.max() == pytest.approx(POST.max())


def test_plot_draws_a_bad_chain_and_fails(tmp_path):
    good = written(tmp_path / "good.txt", "emcee", POINTS, header="#walkers=16\n", post=POST)
    result = plot(good, "--parameter", "S8")
    assert (result.exit_code, result.output.count("Converged")) == (0, 1)
    stuck = POINTS - 0.1 * (np.arange(2400) % 16 < 4)[:, None]
    bad = written(tmp_path / "bad.txt", "emcee", stuck, header="#walkers=16\n", post=POST)
    result = plot(bad, good)
    assert (result.exit_code, result.output.count("NOT converged")) == (1, 1)
    assert (tmp_path / "bad.png").read_bytes().startswith(b"\x89PNG")
    assert "no parameter 'h'" in plot(good, "--parameter", "h").output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("#sampler=emcee\n", "", "no line '#sampler='"),
        ("emcee", "a_new_sampler", "not a sampler whose rows"),
        ("\tpost", "", "names 2 columns"),
        ("\n0.", "\n#0.", "no samples yet"),
        ("#cosmo", "cosmo", "does not name the columns"),
        ("#complete", "0.3\n#complete", "cannot be read as a CosmoSIS chain"),
    ],
)
def test_a_damaged_chain_is_named(tmp_path, old, new, message):
    path = written(tmp_path / "chain.txt", "emcee", POINTS, post=POST)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"chain.txt: .*{message}"):
        read_chain(path)
