"""The sources that methods.md cites as [@key], numbered in the order in which it first does."""

import re

SOURCES = {
    "adamw": "Loshchilov I, Hutter F. Decoupled weight decay regularization. ICLR 2019.",
    "bigaug": "Zhang L, Wang X, Yang D, et al. Generalizing deep learning for medical image segmentation to unseen "
    "domains via deep stacked transformation. IEEE Trans Med Imaging 2020;39:2531-2540.",
    "bootstrap": "Rubin DB. The Bayesian bootstrap. Ann Stat 1981;9:130-134.",
    "calibration": "Van Calster B, McLernon DJ, van Smeden M, Wynants L, Steyerberg EW. Calibration: the Achilles heel "
    "of predictive analytics. BMC Med 2019;17:230.",
    "claim": "Tejani AS, Klontzas ME, Gatti AA, et al. Checklist for Artificial Intelligence in Medical Imaging "
    "(CLAIM): 2024 update. Radiol Artif Intell 2024;6:e240300.",
    "clopper": "Clopper CJ, Pearson ES. The use of confidence or fiducial limits illustrated in the case of the "
    "binomial. Biometrika 1934;26:404-413.",
    "ddn": "Rony J, Hafemann LG, Oliveira LS, et al. Decoupling direction and norm for efficient gradient-based L2 "
    "adversarial attacks and defenses. CVPR 2019.",
    "decision": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. "
    "Med Decis Making 2006;26:565-574.",
    "deepbet": "Fisch L, Zumdick S, Barkhau C, et al. deepbet: fast brain extraction of T1-weighted MRI using "
    "convolutional neural networks. Comput Biol Med 2024;179:108845.",
    "delong": "DeLong ER, DeLong DM, Clarke-Pearson DL. Comparing the areas under two or more correlated receiver "
    "operating characteristic curves: a nonparametric approach. Biometrics 1988;44:837-845.",
    "dinov2": "Oquab M, Darcet T, Moutakanni T, et al. DINOv2: learning robust visual features without supervision. "
    "Transactions on Machine Learning Research 2024.",
    "jigen": "Carlucci FM, D'Innocente A, Bucci S, Caputo B, Tommasi T. Domain generalization by solving jigsaw "
    "puzzles. CVPR 2019.",
    "korn": "Korn EL, Graubard BI. Confidence intervals for proportions with small expected number of positive counts "
    "estimated from survey data. Survey Methodology 1998;24:193-201.",
    "monai": "Cardoso MJ, Li W, Brown R, et al. MONAI: an open-source framework for deep learning in healthcare. "
    "arXiv:2211.02701, 2022.",
    "obuchowski": "Obuchowski NA. Nonparametric analysis of clustered ROC curve data. Biometrics 1997;53:567-578.",
    "pix2struct": "Lee K, Joshi M, Turc I, et al. Pix2Struct: screenshot parsing as pretraining for visual language "
    "understanding. ICML 2023.",
    "prostate": "Santhirasekaram A, Winkler M, Rockall A, Glocker B. Robust prostate disease classification using "
    "transformers with discrete representations. Int J Comput Assist Radiol Surg 2024.",
    "resnet": "He K, Zhang X, Ren S, Sun J. Deep residual learning for image recognition. CVPR 2016.",
    "temperature": "Guo C, Pleiss G, Sun Y, Weinberger KQ. On calibration of modern neural networks. ICML 2017.",
    "torch": "Paszke A, Gross S, Massa F, et al. PyTorch: an imperative style, high-performance deep learning library. "
    "NeurIPS 2019.",
    "varivit": "Varma A, Shit S, Prabhakar C, et al. VariViT: a vision transformer for variable image sizes. "
    "Medical Imaging with Deep Learning (MIDL) 2024.",
    "vit": "Dosovitskiy A, Beyer L, Kolesnikov A, et al. An image is worth 16x16 words: transformers for image "
    "recognition at scale. ICLR 2021.",
    "vqvae": "van den Oord A, Vinyals O, Kavukcuoglu K. Neural discrete representation learning. NeurIPS 2017.",
}
_CITATION = re.compile(r"\[@(\w+)\]")


def with_references(text: str) -> str:
    numbers = {key: number for number, key in enumerate(dict.fromkeys(_CITATION.findall(text)), 1)}
    cited = _CITATION.sub(lambda match: f"[{numbers[match[1]]}]", text)
    return cited + "\n\n## References\n\n" + "".join(f"{number}. {SOURCES[key]}\n" for key, number in numbers.items())
