"""`make accuracy`: the errors of the default settings, as docs/accuracy.md reports them."""

import contextlib
import io

import numpy as np
from cosmosis import logs

from shearlike.theory import lin2019
from shearlike.theory.moments import gaussian_moments
from shearlike.theory.redshift import smail
from shearlike.theory.tracers.alignments.nla import Nla
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from support import accuracy, distributions, pipelines, shipped_ensemble, small_surveys

CORNERS = [(0.05, 0.5), (0.05, 1.1), (0.06, 0.5), (0.06, 1.1), (0.6, 0.5), (0.6, 1.1)]
DRAWS = np.random.default_rng(0).uniform([0.05, 0.5], [0.6, 1.1], (25, 2)).tolist()

logs.set_verbosity("silent")
print("Worst of the 770 points\n  omega_m sigma_8  brute force     pyccl")
for point in [(0.2905, 0.826), *CORNERS, *sorted(DRAWS)]:
    cosmology = lin2019.cosmology(*point)
    errors = accuracy.against_brute_force(cosmology), accuracy.against_pyccl(cosmology)
    print(f"  {point[0]:7.3f} {point[1]:7.3f} {errors[0]:12.3%} {errors[1]:9.3%}", flush=True)

print("Awkward n(z), 0.06 to 900 arcmin: lensing alone, and with alignments")
for case in distributions.HARD_CASES:
    errors = [accuracy.hard_case_error(case, ia) for ia in (None, Nla(1.0, 1.0, 0.5))]
    print(f"  {case.__name__:<14}{errors[0]:8.3%}{errors[1]:8.3%}")

if (pipelines.DATA / "kids1000").is_dir():
    print("C_ell against KiDS's own pipeline, by the lower bin of the pair")
    by_pair = accuracy.against_kcap(pipelines.DATA / "kids1000" / "kcap_block")
    for lower in range(1, 6):
        print(f"  {lower} {max(e for pair, e in by_pair.items() if pair[0] == lower):8.2%}")
    with contextlib.redirect_stdout(io.StringIO()):
        block = pipelines.evaluate(pipelines.build("kids1000_camb")).block
    print(f"KiDS-1000 at the official best fit: chi2 = {block['data_vector', 'shear_chi2']:.2f}")

print(f"The estimator against TreeCorr, over xi+: {small_surveys.estimator_error():.1e}")
print("The shipped light cones")
ensemble = shipped_ensemble.merged()
for name, mocks, kept in (("noise-free", ensemble.noise_free, 40), ("noisy", ensemble.mocks, 150)):
    offset, error = np.abs(shipped_ensemble.offsets(mocks))
    beyond = [int(np.sum(offset > np.maximum(0.05, n * error))) for n in (0, 1, 2, 3)]
    print(f"  {name}: median offset {np.median(offset):.1%}, largest {offset.max():.1%}")
    print(f"    points beyond 5% and also 0, 1, 2 and 3 standard errors: {beyond}")
    by_bin = [shipped_ensemble.skewness_of_xi_plus(mocks, n) for n in (1, 4, 10)]
    print(f"    skewness of xi+ below 10 arcmin in bins 1, 4 and 10: {np.round(by_bin, 2)}")
    typical = np.round(shipped_ensemble.typical_skewness(mocks, kept), 2)
    print(f"    median |skewness| of the points and of {kept} components: {typical}")

print("Skewness of xi+ for Gaussian fields: Eq. A11 over exact, at 10-20 and 85-115 arcmin")
angles = Angles.bins([10, 20, 85, 115])
layout, spectra = (
    Layout.shear(1, plus=angles, minus=None),
    accuracy.spectra_of(smail(bins=[0.7, 1.2])),
)
for area in (25, 100, 1000, 15_000):
    survey = {"area": area, "density": 2.6, "shape_noise": 0.29}
    rough, exact = (gaussian_moments(layout, spectra, **survey, edges=e) for e in (False, True))
    if area == 100:
        patch = exact
    print(
        f"  {area:6d} deg2: {rough.skewness[[0, 2]].round(2)} / {exact.skewness[[0, 2]].round(2)}"
    )
scaled = patch.at_area(area).variance / exact.variance
print(f"  variance scaled from 100 to {area} deg2, over exact: {scaled[[0, 2]].round(2)}")
