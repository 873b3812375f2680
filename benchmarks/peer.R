# Times job.R on the vectors *.in, as timing.py would, and writes the seconds and the answer to out.
arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
budget <- as.numeric(arguments[2])

if (!requireNamespace(package, quietly = TRUE)) quit(status = 3)
suppressPackageStartupMessages(library(package, character.only = TRUE))

inputs <- new.env()
for (file in Sys.glob("*.in")) {
  inputs[[tools::file_path_sans_ext(file)]] <- readBin(file, "double", file.size(file) / 8)
}
job <- parse("job.R")

now <- function() as.numeric(Sys.time())
best <- Inf
end <- now() + budget
repeat {
  start <- now()
  answer <- eval(job, new.env(parent = inputs))
  best <- min(best, now() - start)
  if (now() >= end) break
}
writeBin(c(best, as.double(answer)), "out")
