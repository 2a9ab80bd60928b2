"""Public survey files: where each comes from, and where it is kept."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

VARIABLE = "SHEARLIKE_DATA"
PLACEHOLDER = re.compile(rf"\$(\{{{VARIABLE}\}}|{VARIABLE})(/+|$)")


class File(NamedTuple):
    """A file's path in its repository, and its SHA-256."""

    path: str
    checksum: str


class Source(NamedTuple):
    """Files at one commit of a GitHub repository, by the names that they get here."""

    summary: str
    repository: str
    commit: str
    files: Mapping[str, File]


STANDARD_LIBRARY = (
    "cosmosis-developers/cosmosis-standard-library",
    "3a1760278afb353af2ad638073955fa99d84b150",
)
KIDS1000_PATH = (
    "data/kids/fits_iterative_covariance/{}_KIDS1000_BlindC_with_m_bias_V1.0.0A_"
    "ugriZYJHKs_photoz_SG_mask_LF_svn_309c_2Dbins_v2_goldclasses_Flag_SOM_Fid.fits"
)

SOURCES = {
    "kids1000": Source(
        "KiDS-1000 xi+ and xi-, COSEBIs, band powers, n(z) and covariances (Asgari et al. 2021)",
        "KiDS-WL/Cat_to_Obs_K1000_P1",
        "36676da44471979dacb779155d7e6e7212ae1f4f",
        {
            "xipm.fits": File(
                KIDS1000_PATH.format("xipm"),
                "466d1d761fedac02e53b5468cdbab20f622c2f04b830085cccdae5b629ebe66c",
            ),
            "cosebis.fits": File(
                KIDS1000_PATH.format("cosebis"),
                "a10bfb74664ff484aec4287e2e915d32cf2380a746e55e6bcf869361c80179c9",
            ),
            "cosebis_bmodes.fits": File(
                KIDS1000_PATH.format("cosebis").replace("with_m_bias", "bmodes"),
                "9ca26a56cc145305383cfd003c618327f5213550eec74e15ed6f4a30c0721852",
            ),
            "bandpowers.fits": File(
                KIDS1000_PATH.format("bp"),
                "e6d60d3b93bcb30a2f850c90651527dcee32a3a2e7f6e4bbe21b18b1cb7ed2b7",
            ),
            "SOM_cov_multiplied.asc": File(
                "data/kids/nofz/SOM_cov_multiplied.asc",
                "7a0a36040e065f43131f4a208fbda8f8290868eb9867bd2704a86b00f1cad5f1",
            ),
        },
    ),
    "kids_legacy": Source(
        "KiDS-Legacy COSEBIs, n(z), and the covariances of its priors (Wright et al. 2025)",
        "martin-millon/cosmosis-standard-library",
        "6752ee69f9d1644d53198add21d78367e9b8b626",
        {
            "KiDS_Legacy_cosebis.fits": File(
                "likelihood/KiDS-Legacy/KiDS_Legacy_cosebis.fits",
                "7c04e0d37e03f86e822937c20c36fb83b9986e0628db4366642dd5e9280ee028",
            ),
            "Nz_covariance.txt": File(
                "likelihood/KiDS-Legacy/Nz_covariance.txt",
                "a84722e6170ddb74232f9b392fefecb1273d610e2893ee1c704a16ac4bad2cfa",
            ),
            "massdep_cov.txt": File(
                "likelihood/KiDS-Legacy/massdep_cov.txt",
                "7c47b9b3051a7772e58086f78ec7e136b32a8c9a5bedbd31e8b44580468ab328",
            ),
        },
    ),
    "des_y3": Source(
        "The DES + KiDS analysis's DES Y3 xi+ and xi-, beside KiDS-1000 COSEBIs",
        *STANDARD_LIBRARY,
        {
            "xipm_with_kids_cosebis.fits": File(
                "likelihood/des-y3_and_kids-1000/DES-Y3_xipm_and_KiDS-1000_COSEBIs_2.0_300.0.fits",
                "4c901ab8b8e7e39e5602704f2b6f6ce6a1297c8fb7642421851479831f257d55",
            ),
        },
    ),
    "des_y3_maglim": Source(
        "DES Y3 3x2pt with the MagLim lenses: the vector, its cuts and n(z), but no covariance",
        "joaoreboucas1/cocoa_des_y3_maglim",
        "90d7a40b05c23ec9677585a5423c85ab2e15745b",
        {
            name: File(f"data/{name}", checksum)
            for name, checksum in {
                "Y3_MAGLIM.datavector": (
                    "c0b2c41d17480f1242b9d25c3d53bc0378be1876a74169786c93684f578a93ee"
                ),
                "Y3_mask.txt": "1eea27e5c063ad582f70603ee80960d5ab9cadb2f55ec0f116127c612638ecf7",
                "Y3_nz_lens.txt": (
                    "15981864d7df2eae00f39ebf57a168a042e121d6938b7be525aa12bbb8475730"
                ),
                "Y3_nz_source.txt": (
                    "8b9b04bdeb17a2eeca2461990b07375c7cd73355579acddda9e7a10d83f568e3"
                ),
            }.items()
        },
    ),
    "decade": Source(
        "DECADE xi+ and xi-, northern cap",
        *STANDARD_LIBRARY,
        {
            "ngc.fits": File(
                "likelihood/decade/2pt_decade_ngc_20241128.fits",
                "25e0c10447605601594a22e973ec0fac5b481b3294afee2fd5596d42845d0f91",
            ),
        },
    ),
    "hsc_y3": Source(
        "HSC Y3 xi+ and xi-, without n(z)",
        *STANDARD_LIBRARY,
        {
            "hsc_y3_real.fits": File(
                "likelihood/hsc_cosmic_shear/hsc_y3_real.fits",
                "37c4dd0fe43e89577745fbb5a7293935619a3c4ed96bac0bb908767b6bdb17ea",
            ),
        },
    ),
    "lsst_y1": Source(
        "LSST Y1 source and lens n(z)",
        "CosmoLike/cocoa_lsst_y1",
        "8352c9de51ff864bb4df0574e1c962b748f02685",
        {
            "lsst_y1_lens.nz": File(
                "data/lsst_y1_lens.nz",
                "dcdd1b15476287ffdd7091d605a684ac2c7807728ad2147155b2632f1280b256",
            ),
            "lsst_y1_source.nz": File(
                "data/lsst_y1_source.nz",
                "de0bd0ee395ade11ca08af7fbee3b414528ff4c628fda8c56a1da76befe995f8",
            ),
        },
    ),
    "nbody_cl": Source(
        "5,000 convergence spectra of particle-mesh maps (LSST DESC)",
        "LSSTDESC/DifferentiableHOS",
        "037dd667209916ed64c2aa9c2968fd23953c16a2",
        {
            "Cls.npy": File(
                "notebooks/summary_files/Cls.npy",
                "50d95135a10b2558ab02a56dfdcc9aa73bbf3050f4112ed39e5f292d6dada918",
            ),
            "ell.npy": File(
                "notebooks/summary_files/ell.npy",
                "54cc29915490d909e48adceded1c258d2872df5a0b97eb2074dcb2844bda128d",
            ),
            "jac_cls.npy": File(
                "notebooks/summary_files/jac_cls.npy",
                "a2b27f7a9f7f49c58cdfa87fb5e64ccd15f59516b3cabaa018092a0fd02dcff5",
            ),
        },
    ),
    "cosmolike_kids": Source(
        "KiDS-1000 in CosmoLike's format",
        "CosmoLike/cocoa_kids",
        "1453080cc062ec06fd9efc856884ea3f60ddf80d",
        {
            "KiDS_NofZ_2.txt": File(
                "data/KiDS_NofZ_2.txt",
                "fd7dae46b4f118f7ba462ab69846f66b7230e6b1dfd7c64464288e69ad1b7b6b",
            ),
            "kids_baseline.dataset": File(
                "data/kids_baseline.dataset",
                "1902c113f9859f097870a40d0b42ac74c156ad1c733acea1f31d99eeaa443153",
            ),
            "kids_cosmic_shear.mask": File(
                "data/kids_cosmic_shear.mask",
                "2dad512902f1c564b5b9f7f28a031a83784871b5cf09715a7a6a8f3e21fc2326",
            ),
            "kids_shear_cov_analytic_AZCL.txt": File(
                "data/kids_shear_cov_analytic_AZCL.txt",
                "39d6a2891330c9e1d44a9f7a49052c3dc353c34338d6c180a1ab522ca04c5808",
            ),
            "kids_shear_data_AZCL.txt": File(
                "data/kids_shear_data_AZCL.txt",
                "dc0f3d26ad09dcba4797cb905d01aee1ee3bc842b1647731cd72fe9fb5a00467",
            ),
            "kids_theory_LCDM_all.modelvector": File(
                "data/kids_theory_LCDM_all.modelvector",
                "100e0d19229d2bb71911763ca4e19cf7529624623e9d1cccdde11756344a237d",
            ),
        },
    ),
    "supernovae": Source(
        "Union2.1 distance moduli (Supernova Cosmology Project)",
        "CMBAgents/MCPAgents",
        "d983d8a97b8c24b9394eb6acd72d2ad65e7d363a",
        {
            "SCPUnion2.1_mu_vs_z.txt": File(
                "SCPUnion2.1_mu_vs_z.txt",
                "b7cece980b5872a12f651d0906abeb46c085724cff003b614e0e60a527f99463",
            ),
        },
    ),
    "sacc": Source(
        "A 3x2pt data vector in sacc's FITS and HDF5 (LSST DESC)",
        "LSSTDESC/firecrown",
        "b2129da7ca38fddcb452d43b58947d038d142630",
        {
            "legacy_sacc_data.fits": File(
                "tests/legacy_sacc_data.fits",
                "c0f1e1f92643b8da475a60e03bc06af681a9a43fff2d2cd238cfe7513f983e37",
            ),
            "sacc_data.hdf5": File(
                "tests/sacc_data.hdf5",
                "b6d82fda8fa9a1a324bbc3d9421ec61f38c56736c05e682900f0e6d4938dd219",
            ),
        },
    ),
}

# The sources of each shipped pipeline that does not have its source's name.
PIPELINE_SOURCES = {
    "kids1000_cosebis": ("kids1000",),
    "kids1000_band_powers": ("kids1000",),
    "des_kids": ("des_y3", "kids1000"),
    "des_y1_3x2pt": ("sacc",),
    "des_y3_3x2pt": ("des_y3_maglim",),
    "lsst_y1_3x2pt": ("lsst_y1",),
}

# KiDS names logarithmic bins by their centres. HSC and DES Y1 predict at each bin's mean angle.
BIN_AVERAGE = {"kids1000": True, "hsc_y3": False, "sacc": False}


def data_folder() -> Path:
    """$SHEARLIKE_DATA, or else a folder in the user's cache."""
    if chosen := os.environ.get(VARIABLE):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("shearlike") / "data"


def locate(path: str | Path) -> Path:
    """The path with ~ expanded, and the ${SHEARLIKE_DATA} that CosmoSIS leaves when it is unset."""
    if match := PLACEHOLDER.match(str(path)):
        return data_folder() / str(path)[match.end() :]
    return Path(path).expanduser()


def source_of(path: Path) -> str | None:
    """The name under which `shearlike fetch` gets this file, if it does."""
    source = SOURCES.get(path.parent.name)
    return path.parent.name if source and path.name in source.files else None


def published_bin_average(path: str | Path) -> bool | None:
    """For a public file without bin edges, whether its survey averages the theory over bins.

    The file is known by its contents, under any name. Any other file gives None.
    """
    if not (file := locate(path)).is_file():
        return None
    with file.open("rb") as stream:
        checksum = hashlib.file_digest(stream, "sha256").hexdigest()
    for name, source in SOURCES.items():
        if any(checksum.startswith(known.checksum) for known in source.files.values()):
            return BIN_AVERAGE.get(name)
    return None
