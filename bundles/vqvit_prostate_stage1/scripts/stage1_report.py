"""Stage 1's report: reconstructions and codebook use."""

import pandas as pd
import torch
from lesionkit.report import charts
from lesionkit.report.page import Page, PageTable, Picture, Section
from lesionkit.report.pictures import Tile, strip_jpeg
from lesionkit.report.sections import ReportContent, cohort_section, learning_section, settings_section
from scripts.reconstruction import code_counts


def stage1_page(content: ReportContent) -> Page:
    metrics, sequences, codes = content.metrics, content.model.declaration.sequences, content.settings["codes"]
    answer = "; ".join(
        f"{s.upper()}: MSE {metrics['mse'][s]:.4f}, {metrics['codes_used'][s]:.0f}/{codes} codes" for s in sequences
    )
    groups = {"All": metrics}
    for key, prefix in (("per_fold", "Fold"), ("per_train_domain", "Trained on"), ("per_domain", "Domain")):
        groups |= {f"{prefix} {name}": scores for name, scores in metrics.get(key, {}).items()}
    columns = {"mse": ("MSE", ".4f"), "codes_used": ("codes used", ".0f"), "perplexity": ("perplexity", ".1f")}
    header = ["", "Cases", *(f"{s.upper()} {title}" for s in sequences for title, _ in columns.values())]
    rows = [
        [
            name,
            scores["cases"],
            *(format(scores[key][s], form) for s in sequences for key, (_, form) in columns.items()),
        ]
        for name, scores in groups.items()
    ]
    own = _rows_of_first_model(content)
    use = [Picture(charts.code_use(code_counts(own, s)), f"Use of the {s.upper()} codes") for s in sequences]
    curves = {
        f"val_{key}_{s}": f"Validation {title}, {s.upper()}" for s in sequences for key, (title, _) in columns.items()
    }
    which = [f"Pictures are of {content.member_names[0]}."] if len(content.member_names) > 1 else []
    sections = [
        Section(
            "Codebooks",
            ["Perplexity is the number of codes that would give the same entropy if used evenly.", *which],
            [PageTable(header, rows)],
            use,
        ),
        _reconstructions(content),
        cohort_section(content),
        *learning_section(content, curves),
        settings_section(content),
    ]
    return Page(
        content.title,
        answer,
        [f"On {metrics['cases']} cases, with intensities from 0 to 1."],
        metrics["warnings"],
        sections,
    )


def _rows_of_first_model(content: ReportContent) -> pd.DataFrame:
    table = content.table
    if len(content.member_names) == 1:
        return table
    column = table["train_domain" if "train_domain" in table else "fold"]
    return table[column == column.min()]


@torch.no_grad()
def _reconstructions(content: ReportContent) -> Section:
    sequences, dataset = content.model.declaration.sequences, content.dataset
    network = content.model.first_member().network()
    rows = _rows_of_first_model(content).sort_values(f"mse_{sequences[0]}")
    spread = rows.iloc[sorted({round(step * (len(rows) - 1) / 5) for step in range(6)})]
    pictures = []
    for case, (_, row) in zip(content.cases(spread["case_id"]), spread.iterrows(), strict=True):
        image = dataset.finish(dataset.stored(case).float()[None])
        pairs = torch.stack([image[0], network(image)[0]], dim=1).flatten(0, 1)[..., image.shape[4] // 2]
        errors = ", ".join(f"{s.upper()} {row[f'mse_{s}']:.4f}" for s in sequences)
        pictures.append(
            Picture(strip_jpeg([Tile(plane.numpy()) for plane in pairs], side=128), case.case_id, f"MSE: {errors}")
        )
    return Section(
        "Reconstructions",
        ["From the best to the worst. Each sequence is followed by its reconstruction."],
        pictures=pictures,
        names_cases=True,
    )
