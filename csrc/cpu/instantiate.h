// Compiles every kernel for the instruction set of the file that includes this.
#pragma once

#include "backward.h"
#include "default_gradient.h"
#include "forward.h"
#include "leave_out.h"
#include "moments.h"
#include "paper_gradient.h"
#include "peak.h"
#include "sample.h"
#include "screen.h"
#include "shares.h"
#include "sparse/draw.h"
#include "sparse/read.h"
#include "sparse/score.h"

namespace tppnri {
namespace {

void forward(const Problem& problem, const Outputs& outputs, int threads) {
  (problem.paper ? run_forward<Paper> : run_forward<Default>)(problem, outputs, threads);
}

void backward(const Problem& problem, const Backward& task, int threads) {
  (problem.paper ? run_backward<PaperGradient> : run_backward<DefaultGradient>)(problem, task, threads);
}

void leave_out(const Problem& problem, const LeaveOut& task, int threads) {
  (problem.paper ? run_leave_out<Paper> : run_leave_out<Default>)(problem, task, threads);
}

void sample(const Problem& problem, const Sampling& task, Drawn* drawn, int threads) {
  (problem.paper ? run_sampling<Paper> : run_sampling<Default>)(problem, task, drawn, threads);
}

}  // namespace

const Kernels TPPNRI_KERNELS = {forward, backward, leave_out, sample, sparse_score, sparse_read,  sparse_sample,
                                respond, collect,  moments,   shares, screen,       multiply_adds};

}  // namespace tppnri
