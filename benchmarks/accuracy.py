"""`make accuracy`: the errors of the default settings, as docs/accuracy.md reports them."""

import contextlib
import io

import numpy as np
from cosmosis import logs

from shearlike.theory import lin2019
from shearlike.theory.limber import Alignment
from support import accuracy, coverage, distributions, pipelines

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
    errors = [accuracy.hard_case_error(case, ia) for ia in (None, Alignment(1.0, 1.0, 0.5))]
    print(f"  {case.__name__:<14}{errors[0]:8.3%}{errors[1]:8.3%}")

if (pipelines.DATA / "kids1000").is_dir():
    print("C_ell against KiDS's own pipeline, by the lower bin of the pair")
    by_pair = accuracy.against_kcap(pipelines.DATA / "kids1000" / "kcap_block")
    for lower in range(1, 6):
        print(f"  {lower} {max(e for pair, e in by_pair.items() if pair[0] == lower):8.2%}")
    with contextlib.redirect_stdout(io.StringIO()):
        block = pipelines.evaluate(pipelines.build("kids1000_camb")).block
    print(f"KiDS-1000 at the official best fit: chi2 = {block['data_vector', 'shear_chi2']:.2f}")

print("Coverage of correction = auto with 932 mocks\n  components   68.3%   95.4%    area")
for components, (inner, outer, area) in coverage.table().items():
    print(f"  {components:10d} {inner:7.1%} {outer:7.1%} {area:7.2f}")
