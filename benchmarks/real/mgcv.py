"""mgcv's REML fit with its simultaneous band, for many problems in one run of R."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

Problem = tuple[np.ndarray, np.ndarray, np.ndarray]  # x, y and the points

_SCRIPT = """
suppressMessages(library(mgcv))
set.seed(0)
files <- commandArgs(TRUE)
source <- file(files[1], "rb")
sink <- file(files[2], "wb")
vector <- function() readBin(source, "double", readBin(source, "double"))
while (length(size <- readBin(source, "double"))) {
  x <- readBin(source, "double", size); y <- vector(); points <- vector()
  points <- (points - mean(x)) / sd(x); x <- round((x - mean(x)) / sd(x), 9)
  fit <- gam(y ~ s(x, k = min(20, length(unique(x)) - 1)), method = "REML")
  basis <- predict(fit, data.frame(x = points), type = "lpmatrix")
  errors <- sqrt(rowSums(basis %*% fit$Vc * basis))
  draws <- basis %*% t(rmvn(2000, 0 * coef(fit), fit$Vc))
  critical <- quantile(apply(abs(draws) / errors, 2, max), 0.95)
  writeBin(c(basis %*% coef(fit), critical * errors), sink)
}
close(sink)
"""


def gam(problems: Sequence[Problem]) -> list[np.ndarray]:
    """For each problem, the fit at the points, and below it half the width of the 95% band."""
    with tempfile.TemporaryDirectory() as folder:
        script, source, sink = (Path(folder, name) for name in ("gam.R", "in", "out"))
        script.write_text(_SCRIPT)
        np.concatenate([np.r_[len(v), v] for problem in problems for v in problem]).tofile(source)
        subprocess.run(["Rscript", script, source, sink], check=True)
        ends = np.cumsum([2 * len(points) for *_, points in problems])
        return [part.reshape(2, -1) for part in np.split(np.fromfile(sink), ends[:-1])]
