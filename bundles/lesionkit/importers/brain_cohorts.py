"""The public brain cohorts."""

from lesionkit.importers.brain_layout import BrainLayout, brain_cohort, brain_files

# One mask of BraTS 2020 is called W39_1998.09.19_Segm.
_BRATS_2018 = brain_files("{case}_@", "flair t2 t1 t1ce", "{case}_seg", "{case}/*_Segm")
_BRATS_2023 = brain_files("{case}-@", "t2f t2w t1n t1c", "{case}-seg")
_BRATS_YEARS = "The years of BraTS overlap. To pool them, give BraTS2023_2017_GLI_Mapping.xlsx to --labels for each."
# Since 2024, time points from 100 are from after treatment, and their label 4 is the resection cavity.
_UNTREATED, _TREATED, _NO_CAVITY = r"0*\d\d?", r"0*[1-9]\d\d+", "1,2,3"
_UCSF_OTHERS = {"adc": "ADC", "dwi": "DWI", "swi": "SWI", "asl": "ASL"}
_LUMIERE_ATLAS = "{case}/DeepBraTumIA-segmentation/atlas"

BRATS = brain_cohort(
    BrainLayout(r"BraTS1[89]_(?P<site>[a-z0-9]+)_[a-z0-9]+_\d+", _BRATS_2018, note=_BRATS_YEARS),
    BrainLayout(r"BraTS20_(?:Training|Validation)_\d+", _BRATS_2018, note=_BRATS_YEARS),
    BrainLayout(r"BraTS2021_\d+", _BRATS_2018, note=_BRATS_YEARS),
    BrainLayout(rf"BraTS-GLI-\d+-{_UNTREATED}", _BRATS_2023, note=_BRATS_YEARS),
    BrainLayout(rf"BraTS-GLI-\d+-{_TREATED}", _BRATS_2023, treated_mask_value=_NO_CAVITY),
    BrainLayout(rf"BraTS-MET-\d+-{_UNTREATED}", _BRATS_2023, {"tumor_type": "metastasis"}),
    BrainLayout(rf"BraTS-MET-\d+-{_TREATED}", _BRATS_2023, {"tumor_type": "metastasis"}, treated_mask_value=_NO_CAVITY),
    example="BraTS2021_00000_flair.nii.gz or BraTS-GLI-00000-000-t2f.nii.gz",
    label_tables="a TCGA table with name_mapping.csv, or for 2021 and 2023 the UCSF-PDGM table",
)
UCSF_PDGM = brain_cohort(
    BrainLayout(
        r"UCSF-PDGM-\d+(?:_FU\d+d)?",
        brain_files("{case}_@", "FLAIR T2 T1 T1c", "{case}_tumor_segmentation", **_UCSF_OTHERS),
        {"site": "UCSF"},
        note="UCSF-PDGM overlaps BraTS 2021 and 2023. Its own table, in --labels, links the patients.",
    ),
    example="UCSF-PDGM-0004_FLAIR.nii.gz",
    label_tables="UCSF-PDGM-metadata_v2.csv or a later version",
)
UPENN_GBM = brain_cohort(
    BrainLayout(
        r"UPENN-GBM-\d+_\d\d",
        brain_files("{case}_@", "FLAIR T2 T1 T1GD", "{case}_segm", "{case}_automated_approx_segm"),
        {"site": "UPenn", "histology": "glioblastoma"},
        note="UPenn-GBM overlaps BraTS. To pool them, add BraTS2021_MappingToTCIA.xlsx to --labels for each.",
    ),
    example="images_structural/UPENN-GBM-00001_11/UPENN-GBM-00001_11_FLAIR.nii.gz",
    label_tables="UPENN-GBM_clinical_info_v2.1.csv",
)
EGD = brain_cohort(
    BrainLayout(
        r"EGD-\d+",
        brain_files("{case}/@", "FLAIR T2 T1 T1GD", "{case}/MASK"),
        note="EGD's scans come with the skull. It is removed if you use them with a cohort or a model that has none.",
    ),
    example="EGD-0001/FLAIR.nii.gz",
    label_tables="Genetic_and_Histological_labels.xlsx",
)
LUMIERE = brain_cohort(
    BrainLayout(
        r"Patient-\d+/week-\d+(?:-\d+)?",
        brain_files(
            f"{_LUMIERE_ATLAS}/skull_strip/@_skull_strip", "flair t2 t1 ct1", f"{_LUMIERE_ATLAS}/segmentation/seg_mask"
        ),
        {"site": "Bern", "histology": "glioblastoma"},
        time_points="first",
        note="These scans are in MNI space, and their masks are model-made.",
    ),
    example="Patient-001/week-000/DeepBraTumIA-segmentation/atlas/skull_strip/ct1_skull_strip.nii.gz",
    label_tables="the table of demographics and pathology",
)
