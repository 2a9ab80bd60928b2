# The usual robustness tests of KiDS-Legacy: each redshift bin dropped, other models of alignments
# and of baryons, and other COSEBIs modes. From the root of the checkout:
#
#   for run in $(cosmosis-campaign pipelines/kids_legacy_campaign.yml --list | grep '^[0-9]'); do
#       cosmosis-campaign pipelines/kids_legacy_campaign.yml --run $run
#   done
#   shearlike report output/kids_legacy_campaign/*.txt --out output/kids_legacy_campaign
#
# The runs are numbered so that the shell lists them in this order, with the fiducial one first,
# and so that grep can tell them from the other lines that --list prints.
output_dir: output/kids_legacy_campaign

components:
  # The fiducial alignments have a module for their prior, and fixed shares of red galaxies.
  other_alignments:
    pipeline:
      - del mass_prior
    params:
      - del mass_prior
    values:
      - del intrinsic_alignment_parameters

runs:
  - name: 01_fiducial
    base: pipelines/kids_legacy.ini
    # This many effective samples give the mean of S8 to 0.02 of its standard deviation.
    params:
      - hmc.effective_samples = 3000

  - name: 02_without_bin_1
    parent: 01_fiducial
    params:
      - like.cut_bins = 1

  - name: 03_without_bin_2
    parent: 01_fiducial
    params:
      - like.cut_bins = 2

  - name: 04_without_bin_3
    parent: 01_fiducial
    params:
      - like.cut_bins = 3

  - name: 05_without_bin_4
    parent: 01_fiducial
    params:
      - like.cut_bins = 4

  - name: 06_without_bin_5
    parent: 01_fiducial
    params:
      - like.cut_bins = 5

  - name: 07_without_bin_6
    parent: 01_fiducial
    params:
      - like.cut_bins = 6

  - name: 08_no_alignments
    parent: 01_fiducial
    components: [other_alignments]
    params:
      - limber.ia = none

  - name: 09_nla
    parent: 01_fiducial
    components: [other_alignments]
    params:
      - limber.ia = nla
    values:
      - intrinsic_alignment_parameters.A = -6.0 0.5 6.0

  - name: 10_nla_with_redshift
    parent: 09_nla
    values:
      - intrinsic_alignment_parameters.alpha = -5.0 0.0 5.0
      - intrinsic_alignment_parameters.z0 = 0.62

  - name: 11_tatt
    parent: 01_fiducial
    components: [other_alignments]
    params:
      - limber.ia = tatt
    values:
      - intrinsic_alignment_parameters.A1 = -5.0 0.5 5.0
      - intrinsic_alignment_parameters.A2 = -5.0 0.0 5.0
      - intrinsic_alignment_parameters.bias_ta = 0.0 1.0 2.0

  - name: 12_no_baryons
    parent: 01_fiducial
    params:
      - power.nonlinear = mead2020
    values:
      - del halo_model_parameters

  # KiDS-1000's model of baryons, with its prior.
  - name: 13_hmcode_2016
    parent: 12_no_baryons
    params:
      - power.nonlinear = mead2016
    values:
      - halo_model_parameters.A = 2.0 2.6 3.13

  - name: 14_modes_1_to_3
    parent: 01_fiducial
    params:
      - like.angle_range_En = 1 3

  - name: 15_modes_2_to_6
    parent: 01_fiducial
    params:
      - like.angle_range_En = 2 6
