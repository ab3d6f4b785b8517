// The gradient and curvature of each target's log-likelihood, in one walk and without storing any feature matrix.
#pragma once

#include "traces.h"

namespace tppnri {
namespace {

// For positive, finite x; within 2e-7.
TPPNRI_INLINE Vec lane_log(Vec x) {
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const IntVec exponent = ((IntVec)x - kRootHalf) >> 23;
  const Vec mantissa = (Vec)((IntVec)x - exponent * (1 << 23));
  const Vec s = (mantissa - 1.0f) / (mantissa + 1.0f), z = s * s;
  return __builtin_convertvector(exponent, Vec) * 0.6931471806f +
         s * (2.0f + z * (0.6666666667f + z * (0.4f + z * (0.2857142857f + z * 0.2222222222f))));
}

// One target's sums. Rows wait in a batch, so that the Gram matrix is visited once per kBatch of them.
class TargetMoments {
 public:
  TargetMoments(const Moments& task, int64_t target, int features)
      : task_(task), target_(target), features_(features), vectors_(vectors_for(features + 1)),
        memory_((kBatch + kSumRows) * vectors_) {}

  // `x` holds the features, with room for the anchor after them.
  TPPNRI_INLINED void add(int64_t n, int32_t sequence, const Vec* x) {
    if (sequence != sequence_) close_sequence();
    sequence_ = sequence;
    const float slope = task_.slope[n], scale = task_.scale[n], anchor = task_.anchor[n];
    Vec *row = next_row(1.0f), *first = sums(kFirst), *own = sums(kOfSequence);
    for (int v = 0; v < vectors_; ++v) {
      first[v] += x[v] * slope;
      row[v] = x[v] * scale;
    }
    if (task_.size) add_profile(row);
    floats(row)[features_] = anchor;
    if (std::isfinite(task_.shrinkage)) {
      for (int v = 0; v < vectors_; ++v) own[v] += row[v] * anchor;
    }
  }

  void finish() {
    close_sequence();
    flush();
    const int64_t side = features_ + 1;
    double* gram = task_.gram + target_ * side * side;
    for (int64_t i = 0; i < side; ++i) {
      for (int64_t j = 0; j < i; ++j) gram[i * side + j] = gram[j * side + i];
    }
  }

 private:
  enum { kFirst, kOfSequence, kProfile, kSumRows = kProfile + 4 };

  Vec* sums(int which) const { return memory_ + (kBatch + which) * vectors_; }

  TPPNRI_INLINED Vec* next_row(float sign) {
    if (rows_ == kBatch) flush();
    sign_[rows_] = sign;
    return memory_ + rows_++ * vectors_;
  }

  // What the event's log-intensity would be with each size alone moved to 0 or to its trial value.
  TPPNRI_INLINED void add_profile(const Vec* row) {
    const float *size = task_.size + target_ * features_, *trial = task_.trial + target_ * features_;
    Vec* profile = sums(kProfile);
    for (int v = 0; v * kLanes < features_; ++v) {
      const int left = features_ - v * kLanes;
      const Vec x = row[v], without = at_least(1.0f - x * load(size + v * kLanes, left), splat<Vec>(1e-7f));
      const Vec with = without + x * load(trial + v * kLanes, left), slope = x / with;
      profile[v] += x * x;
      profile[vectors_ + v] += lane_log(with / without);
      profile[2 * vectors_ + v] += slope;
      profile[3 * vectors_ + v] += slope * slope;
    }
  }

  // Takes out what the sequence's own base rate can absorb: a Schur complement, as a row with a negative weight.
  void close_sequence() {
    Vec* own = sums(kOfSequence);
    if (const float precision = floats(own)[features_]; precision > 0) {
      Vec* row = next_row(-1.0 / (precision + task_.shrinkage));
      std::copy_n(own, vectors_, row);
      std::fill_n(own, vectors_, Vec{});
    }
  }

  void flush() {
    const int64_t side = features_ + 1;
    double* gram = task_.gram + target_ * side * side;
    for (int v = 0; v < vectors_; ++v) {
      const int columns = std::min<int>(kLanes, side - v * kLanes);
      for (int top = 0; top < std::min<int>(side, (v + 1) * kLanes); top += kLanes) {
        Vec tile[kLanes] = {};
        for (int r = 0; r < rows_; ++r) {
          const Vec *row = memory_ + r * vectors_, right = row[v] * sign_[r];
          TPPNRI_UNROLL
          for (int i = 0; i < kLanes; ++i) tile[i] += floats(row)[top + i] * right;
        }
        Vec spilled[kLanes];
        TPPNRI_UNROLL
        for (int i = 0; i < kLanes; ++i) spilled[i] = tile[i];
        for (int i = 0; i < kLanes && top + i < side; ++i) {
          double* to = gram + (top + i) * side + v * kLanes;
          columns == kLanes ? drain(floats(spilled + i), kLanes, to) : drain(floats(spilled + i), columns, to);
        }
      }
    }
    drain(floats(sums(kFirst)), features_, task_.first + target_ * features_);
    for (int i = 0; task_.size && i < 4; ++i) {
      drain(floats(sums(kProfile + i)), features_, task_.profile + (target_ * 4 + i) * features_);
    }
    rows_ = 0;
  }

  const Moments& task_;
  const int64_t target_;
  const int features_, vectors_;
  Vectors memory_;
  float sign_[kBatch];
  int rows_ = 0;
  int32_t sequence_ = -1;
};

void moments(const Traces& traces, const Moments& task, int threads) {
  const int width = traces.width, features = task.by_timescale ? kTimescales : width;
  const int vectors = vectors_for(features + 1);
  share_targets(traces, threads, [&](Share share) {
    TraceWalk walk(traces);
    std::deque<TargetMoments> targets;
    for (int target = share.first; target < share.stop; ++target) targets.emplace_back(task, target, features);
    Vectors memory(vectors);
    Vec* x = memory;
    for (int64_t n = 0; n < traces.probes; ++n) {
      const int64_t target = traces.probe_target[n];
      if (target < share.first || target >= share.stop) continue;
      if (task.by_timescale) {
        Trace total{};
        walk.read(n, [&, weight = task.mixing + target * width](int k, const Trace& trace) TPPNRI_INLINED {
          for (int v = 0; v < kTraceVectors; ++v) total.part[v] += trace.part[v] * weight[k];
        });
        std::copy_n(total.part, kTraceVectors, x);
      } else {
        std::fill_n(x, vectors, Vec{});
        walk.read(n, [x, shape = task.mixing + target * width * kTimescales](int k, const Trace& trace) TPPNRI_INLINED {
          floats(x)[k] = at_least(sum(products(trace, shape + k * kTimescales)), 0.0f);
        });
      }
      targets[target - share.first].add(n, traces.probe_sequence[n], x);
    }
    for (TargetMoments& target : targets) target.finish();
  });
}

}  // namespace
}  // namespace tppnri
