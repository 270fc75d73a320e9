"""Names as scanners, converters and people write them, by the sequence that they mean."""

NAMES = {
    "flair": [
        *["t2_tirm_tra_dark-fluid", "t2_tse_tra_dark-fl", "t2_spc_da-fl_sag_p2_iso", "t2_blade_tra_darkfluid"],
        *["t2_space_dafl", "AX T2 FLAIR", "T2FLAIR", "Sag CUBE FLAIR", "Ax T2 FLAIR +C", "3D_Brain_VIEW_FLAIR"],
        *["3DFLAIR", "BraTS-MET-00110-000-t2f", "sub-01_space-T1w_FLAIR", "flair_to_t1", "t2_flair"],
    ],
    "t2": [
        *["t2_tse_tra", "t2_blade_tra_fs", "t2_space_sag_iso", "AX T2 FRFSE", "Ax T2 PROPELLER", "T2W_TSE", "AXT2"],
        *["eT2W_SPAIR", "Brats18_TCIA01_425_1_t2", "10000_1000000_t2w", "sub-01_ses-T1_T2w", "t2_in_flair"],
    ],
    "t1": [
        *["t1_mprage_sag", "t1_fl2d_tra", "t1_tirm_tra_dark-fluid", "T1 FLAIR", "Ax FSPGR BRAVO", "sT1W_3D_TFE"],
        *["T1 pre-contrast", "T1 w/o contrast", "AX T1 WO", "T1 post-op", "T1 ohne KM", "T1 NON CON", "3DT1"],
        *["sub-01_T1w", "sub_01_t1w", "sub-KM_ses-post_T1w", "sub-01_ce-none_T1w", "a-t1n", "t1_brain", "t1_to_t1c"],
    ],
    "t1c": [
        *["AX T1 SE +C", "T1_AX_POST_GAD", "T1+C", "T1 C+", "+C Ax FSPGR BRAVO", "AX T1 POST", "t1_mprage_KM"],
        *["T1W_SE_Gd", "T1 3D Dotarem", "T1WI+Gd", "T1POSTGAD", "T1 FLAIR +C", "AX T1 CON", "CE-T1", "ct1"],
        *["a_t1ce", "a-t1c", "a_T1GD", "t1_c", "t1_post", "t1ce_lps_rsri", "sub-01_ses-pre_ce-gad_T1w"],
        "pre_treatment_t1c",
    ],
    "adc": ["ep2d_diff_tra_DYNDIST_MIX_ADC", "dADC", "Apparent Diffusion Coefficient (mm2/s)", "ADC map", "ADC_S3_1"],
    "mask": ["seg", "Mask", "tumor_segmentation", "GlistrBoost_out_labels", "lesion_mask_t2"],
    None: [
        *["t2_fl2d_tra", "t2_me2d_tra", "t2_fl3d_tra", "t2_ci3d_tra", "T2* GRE", "T2W_FFE", "Ax T2 MERGE", "t2star"],
        *["t2_swi_tra", "T2 map", "T2 STIR", "t2_tirm_tra", "pd+t2_tse_tra", "t2_fl", "sub-01_T2starw"],
        *["t2_tse_sag", "t2_tse_cor", "t2_localizer", "AAHead_Scout", "T1 post SUB", "t1_vibe_dyn", "sub-01_T1map"],
        *["T1 C-", "T1 -Gd", "AX T1 C", "T1+", "T1 PG", "T1 pre post", "T1 W WO CONTRAST", "flair_t1"],
        *["ep2d_diff_tra_DYNDISTCALC_BVAL", "eADC", "Exponential Apparent Diffusion Coefficient"],
        *["brain_mask", "wm_seg", "t1_mask", "sub-01_desc-brain_mask", ""],
    ],
}
PAIRS = [(name, sequence) for sequence, names in NAMES.items() for name in names]
