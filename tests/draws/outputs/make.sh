#!/usr/bin/env bash
# Writes the files beside it again, with CmdStan, R (posterior and coda) and JAGS.
# Usage: make.sh PROGRAM, where PROGRAM is model.stan as CmdStan compiled it.
set -euo pipefail
program=$(realpath "$1")
cd "$(dirname "$0")"

stan() { "$program" "${@:2}" random seed=1 output file="$1" sig_figs=4 >/dev/null; }
short=(sample num_warmup=40 num_samples=20)
stan chain.csv "${short[@]}" num_chains=2 save_warmup=1
stan thinned.csv sample num_warmup=10 num_samples=20 thin=3 save_warmup=1 adapt engaged=0
stan pathfinder.csv pathfinder num_psis_draws=20
stan variational.csv variational output_samples=20
stan laplace_mode.csv optimize jacobian=1
stan laplace.csv laplace mode=laplace_mode.csv draws=20
"$program" sample num_warmup=40 num_samples=3 random seed=1 \
  output file=/dev/null diagnostic_file=diagnostic.csv sig_figs=4 >/dev/null

jags jags.cmd >/dev/null
Rscript make.R
