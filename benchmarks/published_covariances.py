"""The error on S8 with our covariance, over that with the survey's own. Name surveys to run fewer.

Ours is made at each pipeline's best fit, for a round footprint. The errors are Fisher's, with all
the pipeline's parameters free and every prior taken as a Gaussian of the same width.
"""

import sys
import tempfile

import numpy as np

import shearlike as sl
from shearlike.messages import quiet

S8 = ("cosmological_parameters", "s_8")
KIDS_M_ERRORS = [0.019, 0.020, 0.017, 0.012, 0.010]  # fully correlated between the bins
# KiDS's densities are for its mask's area at the resolution that its covariance used. Those of
# KiDS-1000 and KiDS-Legacy are in their files' headers, DECADE's and DES Y3's in
# delve-survey/CosmicShearCosmosis, and DES Y1's in CosmoLike/CosmoCov.
KIDS_1000 = {
    "area": 867,
    "density": [0.5527, 1.0601, 1.6626, 1.1292, 1.1755],
    "shape_noise": [0.2696, 0.2579, 0.2726, 0.2539, 0.2703],
}
SURVEYS = {
    "kids1000": KIDS_1000,
    "kids1000_cosebis": KIDS_1000,
    "kids1000_band_powers": KIDS_1000,
    "kids_legacy": {
        "area": 1014,
        "density": [1.688, 1.574, 1.429, 1.391, 1.283, 1.019],
        "shape_noise": [0.2772, 0.2716, 0.2899, 0.2619, 0.2802, 0.3002],
    },
    "des_y3": {
        "area": 4143,
        "density": [1.476, 1.479, 1.484, 1.461],
        "shape_noise": [0.243, 0.262, 0.259, 0.301],
    },
    "decade": {
        "area": 5412,
        "density": [1.239, 1.150, 1.169, 1.153],
        "shape_noise": [0.233, 0.259, 0.248, 0.289],
    },
    "des_y1_3x2pt": {
        "area": 1321,
        "density": [1.496, 1.5189, 1.5949, 0.7949],
        "shape_noise": 0.279,
        "lens_density": [0.0134, 0.0343, 0.0505, 0.0301, 0.0089],
        "theta_edges": np.geomspace(2.5, 250, 21),
    },
}


def s8_errors(analysis, centre, covariances):
    widths = analysis.row.prior_widths()
    inward = np.where(centre < analysis.limits.mean(axis=1), 0.01, -0.01)
    points = np.vstack([centre, centre + np.diag(inward * widths)])
    values = np.column_stack(
        [[analysis.row.run(point).derived([S8])[0] for point in points], analysis.theory(points)]
    )
    slopes = (values[1:] - values[0]) / inward[:, None]
    gradient, jacobian = slopes[:, 0], slopes[:, 1:]
    fishers = [jacobian @ np.linalg.solve(c, jacobian.T) + np.eye(len(centre)) for c in covariances]
    return np.sqrt([gradient @ np.linalg.solve(fisher, gradient) for fisher in fishers])


def compare(name, analysis, **survey):
    best = analysis.best_fit()
    ours, theirs = analysis.analytic_covariance(best, **survey), analysis.data.covariance
    errors = s8_errors(analysis, best, [ours, theirs])
    low, median, high = np.percentile(np.diag(ours) / np.diag(theirs), [5, 50, 95])
    print(
        f"{name:<22}error on S8 {errors[0]:.4f} / {errors[1]:.4f} = {errors[0] / errors[1]:.2f}; "
        f"variances {median:.2f} ({low:.2f} to {high:.2f} for 90% of the points)"
    )


if __name__ == "__main__":
    with tempfile.NamedTemporaryFile(suffix=".txt") as file, quiet():
        np.savetxt(file.name, np.outer(KIDS_M_ERRORS, KIDS_M_ERRORS))
        KIDS_1000["m_covariance_file"] = file.name
        for chosen in sys.argv[1:] or SURVEYS:
            compare(chosen, sl.Analysis.from_ini(f"pipelines/{chosen}.ini"), **SURVEYS[chosen])
