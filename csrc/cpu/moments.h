// The gradient and curvature of each target's log-likelihood, in one walk and without storing any feature matrix.
#pragma once

#include "traces.h"

namespace tppnri {
namespace {

// One target's sums. Rows wait in a batch, so that the Gram matrix is visited once per kBatch of them.
class TargetMoments {
 public:
  TargetMoments(const Moments& task, int64_t target, int features)
      : task_(task),
        start_(task.first_feature[target]),
        gram_(task.gram + task.gram_start[target]),
        features_(features),
        vectors_(vectors_for(features + 1)),
        memory_((kBatch + kSumRows) * vectors_) {}

  TPPNRI_INLINED void fetch_next() const {
    fetch(memory_ + rows_ * vectors_, vectors_);
    fetch(sums(kFirst), (task_.size ? kSumRows : kProfile) * vectors_);
    if (task_.size) fetch(task_.size + start_, features_), fetch(task_.trial + start_, features_);
  }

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
    for (int64_t i = 0; i <= features_; ++i) {
      for (int64_t j = 0; j < i; ++j) gram_[i * side + j] = gram_[j * side + i];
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
    const float *size = task_.size + start_, *trial = task_.trial + start_;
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
          double* to = gram_ + (top + i) * side + v * kLanes;
          columns == kLanes ? drain(floats(spilled + i), kLanes, to) : drain(floats(spilled + i), columns, to);
        }
      }
    }
    drain(floats(sums(kFirst)), features_, task_.first + start_);
    for (int i = 0; task_.size && i < 4; ++i) {
      drain(floats(sums(kProfile + i)), features_, task_.profile + i * task_.features + start_);
    }
    rows_ = 0;
  }

  const Moments& task_;
  const int64_t start_;
  double* const gram_;
  const int features_, vectors_;
  Vectors memory_;
  int rows_ = 0;
  int32_t sequence_ = -1;
  float sign_[kBatch];
};

// Lane i is the sum of rows[i].
TPPNRI_INLINE Vec sum_each(const Vec* rows) {
  constexpr auto kEveryLane = std::make_integer_sequence<int, kLanes>{};
  Vec sums[kLanes];
  TPPNRI_UNROLL
  for (int i = 0; i < kLanes; ++i) sums[i] = rows[i];
  TPPNRI_UNROLL
  for (int half = kLanes / 2; half > 0; half /= 2) {
    TPPNRI_UNROLL
    for (int i = 0; i < half; ++i) {
      sums[i] = zip<0>(sums[i], sums[i + half], kEveryLane) + zip<1>(sums[i], sums[i + half], kEveryLane);
    }
  }
  return sums[0];
}

void moments(const Traces& traces, const Moments& task, int threads) {
  share_targets(traces, threads, [&](Share share, auto&& walk) {
    std::vector<std::unique_ptr<TargetMoments>> targets(share.count());
    for (int target = share.first; target < share.stop; ++target) {
      const int used = task.by_timescale ? kTimescales : walk.width(target);
      if (walk.width(target)) targets[target - share.first].reset(new TargetMoments(task, target, used));
    }
    const int vectors = vectors_for(std::max(walk.widest(), kTimescales) + 1);
    const Vectors memory(vectors * (kLanes + 1));
    Vec *x = memory, *by_candidate = x + vectors;
    const int64_t per_candidate = task.by_timescale ? 1 : kTimescales;
    const auto ahead = [&](int64_t target) TPPNRI_INLINED {
      fetch(task.mixing + traces.offsets[target] * per_candidate, walk.width(target) * per_candidate);
      targets[target - share.first]->fetch_next();
    };
    walk.for_each_probe(ahead, [&](int64_t n, int64_t target) TPPNRI_INLINED {
      if (task.by_timescale) {
        Vec total[kTraceVectors][Walk::kChains] = {};
        walk.read(
            n, [&, weight = task.mixing + traces.offsets[target]](int k, const Trace& trace, int chain) TPPNRI_INLINED {
              for (int v = 0; v < kTraceVectors; ++v) total[v][chain] += trace.part[v] * weight[k];
            });
        for (int v = 0; v < kTraceVectors; ++v) x[v] = joined(total[v]);
      } else {
        const float* shape = task.mixing + traces.offsets[target] * kTimescales;
        const int used = walk.width(target);
        std::fill_n(x, vectors_for(used + 1), Vec{});
        if constexpr (std::decay_t<decltype(walk)>::kReadsAll) {
          walk.read(n, [=](int k, const Trace& trace, int)
                           TPPNRI_INLINED { by_candidate[k] = products(trace, shape + k * kTimescales); });
          for (int v = 0; v * kLanes < used; ++v) {
            store(floats(x + v), used - v * kLanes, at_least(sum_each(by_candidate + v * kLanes), Vec{}));
          }
        } else {
          walk.read(n, [=](int k, const Trace& trace, int) TPPNRI_INLINED {
            floats(x)[k] = at_least(sum(products(trace, shape + k * kTimescales)), 0.0f);
          });
        }
      }
      targets[target - share.first]->add(n, traces.probe_sequence[n], x);
    });
    for (const auto& target : targets) {
      if (target) target->finish();
    }
  });
}

}  // namespace
}  // namespace tppnri
