"""What each run id and setting means. Their defaults are in the configs, and `lesionkit run --help` joins the two."""

RUN_IDS = {
    "check": "Reads and crops every case, and shows the crops on a page. It trains nothing, and needs no labels.",
    "auto": "Cross-validates the best model that can be trained within --minutes. Start with this one.",
    "training": "Trains one model on one split of the patients, and tests it.",
    "cross_validation": "Trains and tests a model for every fold, in model_dir/fold_K.",
    "domain_shift": "Trains a model on each domain, such as a hospital, in model_dir/domain_NAME, and tests it on the "
    "others.",
    "validation": "Scores the stored model on its validation patients. They chose the epoch, so this is no test.",
    "inference": "Predicts new cases with a trained model.",
    "evaluation": "Predicts cases that have labels, and scores the predictions.",
    "robustness": "Scores the model again after adding three kinds of noise, blur and motion.",
    "explain": "Writes a map for each case of where the model looked.",
}

JSON_OVERLAYS = {"multi_gpu_train": "Under torchrun, shares each batch of one training among several GPUs."}
"""A YAML overlay says what it does in its first comment."""

TOPICS = {
    "Files": {
        "manifest": "The table of cases (CSV, TSV or xlsx), or a list of tables to pool.",
        "columns": 'Which of your columns is which, as in "{patient_id:MRN,label:grade}".',
        "model_dir": "Where training stores the model, and where prediction finds it.",
        "output_dir": "Where the predictions, scores and report go.",
        "stage1_dir": "The model_dir of the stage 1 to build on.",
        "cache_dir": "Where prepared crops are kept, so that later runs start at once.",
        "cache_gb": "The size above which a run ends by removing the crops that have gone unused for longest.",
        "dataset_dir": "The folder that holds manifest.csv, if --manifest is not given.",
        "bundle_root": "The bundle's folder.",
        "overwrite": "Replace a finished model, or discard an interrupted run that had other settings.",
        "report": "Write the HTML page.",
        "save_crops": "Have check write each crop as a NIfTI file.",
    },
    "The question": {
        "classes": "The answers to tell apart, with any names. With two, the second is the positive one.",
        "sequences": "The scans to read: any number, with any names. The crop follows the axes of the first.",
        "optional_sequences": "The sequences that a case may lack. The model learns to do without them.",
        "fixed_ranges": 'The sequences that keep their physical unit, each with its range, as in "{adc:[0,3000]}".',
        "covariates": 'Columns that the model reads beside the scans, as in "[age,sex]".',
        "groups": "Columns by which to describe the cohort and break down the scores.",
    },
    "The study": {
        "folds": "The number of parts into which the patients are divided.",
        "fold": "The part that training keeps for the test, counted from 0. For a final model, all keeps none.",
        "seed": "Decides every random draw, such as the folds and the first weights.",
        "minutes": "The time that auto may spend.",
        "skip_bad_cases": "Train without the cases that cannot be read. The results list them.",
        "test_robustness": "Also score each model's test cases after adding noise, blur and motion.",
    },
    "Predictions": {
        "members": "Where model_dir holds both kinds of model: its single model, its folds, or the latest to finish. "
        "With auto, it refuses to guess.",
        "calibration": "Correct the probabilities after training, for the class weights and for over-confidence.",
        "operating_point": "How probabilities become a class. prior allows for how rare each class was in training, "
        "and argmax takes the likeliest class. It also takes one number for each class, to divide by.",
        "target_specificity": "The specificity at which the results also give the sensitivity. The threshold for it "
        "comes from the training data alone.",
        "flip_averaging": "Average the answers for the four mirror images in the axial plane.",
    },
    "Scans and crops": {
        "prepare": "Register the sequences and remove the skull: always, never, or (auto) where a case needs it.",
        "segmenter": "The folder of a MONAI segmentation bundle, which draws the masks that are missing.",
        "voxel_mm": "The size of the crop's voxels, in mm. For prostate, it is their size within a slice.",
        "slice_mm": "The distance between the crop's slices, in mm.",
        "crop_sizes": "The sides that a crop may have, in mm, from small to large.",
        "size_thresholds": "The tumour lengths, in mm, at which the next larger crop is taken.",
        "crop_size": "The crop's width and height, in voxels.",
        "crop_depth": "The number of slices in the crop.",
        "percentiles": "The two percentiles of each sequence's crop that are scaled to 0 and 1.",
        "min_extent_mm": "Lesions shorter than this are left out of the study.",
        "min_extent_classes": "The classes to which min_extent_mm applies. With none, it applies to all.",
    },
    "The model": {
        "encoder": "The pretrained encoder of features and auto: a Hugging Face name, a folder, or none.",
        "initial_model": "What training starts from: a model_dir to fine-tune, a file of weights, or hf:NAME.",
        "patch_size": "The side, in voxels, of the cubes into which the transformer cuts a crop.",
        "width": "How many numbers describe each patch in the transformer.",
        "depth": "The number of transformer blocks.",
        "heads": "The number of attention heads in each block.",
        "mlp_ratio": "The width of each block's hidden layer, as a multiple of width.",
        "pooling": "What the last layer reads: the class_token, the mean of all patches, or the middle patches.",
        "channels": "The number of channels at each level of stage 1's encoder.",
        "codes": "The number of codes with which stage 1 describes each sequence.",
        "uses_stage1": "Build on a trained stage 1. The overlays that need none turn this off.",
        "allow_collapsed_codebook": "Go on even if stage 1 uses only a few of its codes.",
        "quantize": "Read stage 1's discrete codes, and not the continuous values behind them.",
        "unit_scale": "Standardise the codes, without which the network may not learn.",
        "look_at_center": "Lean the attention towards the middle of the crop, where the lesion is.",
    },
    "Training a network": {
        "epochs": "The number of passes over the training cases.",
        "batch_size": "The number of crops that are taken together.",
        "batching": "With ga, a batch mixes crops of all sizes. With cbs, each batch has one size.",
        "learning_rate": "The size of the optimizer's steps, at their largest.",
        "warmup": "The share of the epochs over which the learning rate rises.",
        "cosine_decay": "Let the learning rate fall again after the warm-up.",
        "weight_decay": "How strongly the weights are pulled towards zero.",
        "decoupled_decay": "Apply weight_decay as AdamW does, and not as Adam's L2 penalty.",
        "layer_decay": "When starting from published weights, each block's learning rate as a share of the next one's.",
        "commitment": "The weight of the loss that keeps the encoder close to its codes.",
        "revive_codes": "Redraw the codes that fall out of use.",
        "val_interval": "The number of epochs between two validations.",
    },
    "Speed and memory": {
        "device": "Where to compute: cpu, cuda or cuda:N.",
        "workers": "How many scans are prepared or streamed at once. With 0, it is one for each core, up to 16.",
        "precision": "The number format in training: fp32, bf16, fp16 or auto. Predictions always use fp32.",
        "resident_gb": "The GB of crops kept on the device. The rest stream from the cache. With -1, it is 35% of the "
        "free GPU memory, or 1 GB on a CPU.",
        "val_batch_size": "The number of crops that are validated together.",
        "folds_at_once": "How many folds share the GPU. With 0, as many as fit, going by the memory of the first.",
        "cuda_graph": "Record the training step once and replay it, which is faster on a GPU.",
        "compile_from_updates": "Compile the network in GPU runs of at least this many updates, if there is a C "
        "compiler.",
        "checkpoint_seconds": "The least time between two saves of the state to resume from. It is multiplied by the "
        "number of folds that train at once.",
        "data_parallel": "Share each batch among the processes of torchrun.",
    },
}
SETTINGS = {name: meaning for topic in TOPICS.values() for name, meaning in topic.items()}

DEFAULTS_IN_WORDS = {
    "cache_dir": "~/.cache/lesionkit",
    "device": "a GPU if there is one",
    "groups": "the covariates",
    "bundle_root": "where its configs are",
}
"""For defaults that are only known when a run starts."""
