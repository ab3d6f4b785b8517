// The paper variant, backward. `d_hidden` is the gradient of the state, and is carried from step to step in place.
#pragma once

#include "paper.h"

namespace tppnri {
namespace {

class PaperGradient {
  // Per vector of targets and step, H Vecs of each: two inputs, and five gradients in an order that puts those
  // which meet the message side by side (the first three), and those which meet the state too (the last four).
  enum Pending { kDecayed, kMessage, kDCandidate, kDReset, kDKeep, kDRecurrent, kDContent, kPending };

 public:
  using Variant = Paper;

  PaperGradient(const Paper& paper, const GradientSums& sums)
      : paper_(paper),
        sums_(sums),
        size_(paper.size),
        // An odd number of cache lines, so that items spread over the cache's sets.
        item_size_(kPending * size_ | 1),
        tail_lanes_(paper.types_from(paper.vectors - 1)),
        self_cell_(paper),
        to_message_(size_, 3 * size_, [&](int k, int o) { return Rows(paper, kAffectInput, 0)(input_row(o), k); }),
        to_decayed_(size_, 4 * size_,
                    [&](int k, int o) {
                      return o < 3 * size_ ? Rows(paper, kAffectHidden, 0)(o, k)
                                           : Rows(paper, kMessageTarget, 0)(o - 3 * size_, k);
                    }),
        pending_((kItemsPerFlush + kTileWidth) * item_size_),
        tails_(item_size_ + 1),
        with_message_(3 * size_, size_),
        with_decayed_(4 * size_, size_),
        rate_(size_),
        readout_(size_),
        slope_(paper.vectors),
        from_source_(size_),
        d_level_(paper.vectors) {}

  void read_backward(int64_t step, const Vec* hidden, double elapsed, float d_log_intensity, float d_integral,
                     Vec* d_hidden) {
    const int h = size_, vectors = paper_.vectors, type = paper_.scored(step);
    const double dt = paper_.problem.dt[step];
    if (type < 0 && !paper_.integrates(step)) return;
    for (int v = 0; v < vectors; ++v) d_level_[v] = paper_.integrates(step) ? paper_.level(hidden, v) : Vec{};
    for (int v = 0; paper_.integrates(step) && v < vectors; ++v) {
      const RampIntegral<Vec> integral = ramp_integral(d_level_[v], paper_.slope[v], elapsed, dt);
      d_level_[v] = paper_.modelled(v, integral.by_level * d_integral);
      slope_[v] += paper_.modelled(v, integral.by_slope * d_integral);
    }
    if (type >= 0) {
      floats(d_level_)[type] += d_log_intensity;
      floats(slope_)[type] += d_log_intensity * float(elapsed + dt);
    }
    Vec* readout = readout_;
    for (int v = 0; v < vectors; ++v) {
      const Vec d_level = d_level_[v];
      sums_.add_row(kLogBase, 0, v, d_level);
      for (int c = 0; c < h; ++c) {
        readout[c] += d_level * hidden[v * h + c];
        d_hidden[v * h + c] += d_level * paper_.readout[c];
      }
    }
  }

  void apply_backward(const Vec* hidden, const Vec* record, int source, Time time, Vec* d_hidden) {
    const Channels decay = paper_.decay_over(time.elapsed);
    const float elapsed = time.elapsed;
    Channels d_own{}, d_from_source{};
    for (int c = 0; c < size_; ++c) d_own[c] = std::exchange(floats(d_hidden)[paper_.at(source, c)], 0.0f);
    std::memset(from_source_, 0, size_ * sizeof(Vec));
    const auto& own = *reinterpret_cast<const SelfUpdate*>(record + Paper::kRecorded * paper_.state_size);

    for_column_tiles(paper_.vectors, [&](int first, auto width) TPPNRI_INLINED {
      // After the last tile comes the tape's previous slot.
      const Vec* kept = record + first * Paper::kRecorded * size_;
      const Prefetcher ahead = first + width < paper_.vectors
                                   ? Prefetcher(kept, width * Paper::kRecorded * size_)
                                   : Prefetcher(hidden, -paper_.state_size - paper_.record_size);
      affect_backward<decltype(width)::value>(hidden + first * size_, kept, ahead, first, source, decay, elapsed,
                                              d_hidden + first * size_);
      if (first + width == paper_.vectors && 2 * tail_lanes_ <= kLanes) gather_tail();
      if (pending_count_ >= kItemsPerFlush) flush();
    });

    for (int c = 0; c < size_; ++c) d_from_source[c] = sum(from_source_[c]);
    const Channels d_before = self_cell_.backward(own, time.clock, d_own, d_from_source);
    for (int c = 0; c < size_; ++c) {
      floats(d_hidden)[paper_.at(source, c)] = d_before[c] * decay[c];
      own_rate_[c] -= elapsed * (d_before[c] * own.before[c]);
    }
  }

  void finish() {
    if (gathered_lanes_) release_tails();
    if (pending_count_) flush();
    const int h = size_;
    with_message_.read([&](int o, int k, float x) { sums_.add(kAffectInput, input_row(o) * h + k, x); },
                       [&](int o, float x) { sums_.add(kAffectInputBias, input_row(o), x); });
    with_decayed_.read(
        [&](int o, int k, float x) { sums_.add(o < 3 * h ? kAffectHidden : kMessageTarget, o % (3 * h) * h + k, x); },
        [&](int o, float x) {
          if (o < 3 * h) sums_.add(kAffectHiddenBias, o, x);
        });
    for (int c = 0; c < h; ++c) {
      sums_.add(kRate, c, sum(rate_[c]) + own_rate_[c]);
      sums_.add(kReadout, c, sum(readout_[c]));
    }
    sums_.add(kSlope, 0, floats(slope_), paper_.types);
    self_cell_.finish(sums_);
  }

 private:
  // The weights' gradients are kept lane by lane and outgrow the first-level cache, so they are visited only once
  // per this many items.
  static constexpr int kItemsPerFlush = 14;

  // The row of `affect_input` that meets the o-th pending gradient.
  int input_row(int o) const { return (o + 2 * size_) % (3 * size_); }

  template <int Width>
  __attribute__((noinline)) void affect_backward(const Vec* hidden, const Vec* record, Prefetcher ahead, int first,
                                                 int source, const Channels& decay, float elapsed, Vec* d_hidden) {
    const int h = size_, stride = item_size_;
    Vec *items = pending_ + pending_count_ * stride, *from_source = from_source_, *rate = rate_;
    pending_count_ += Width;
    const auto kept = [=](int v, Paper::Recorded what, int c)
                          TPPNRI_INLINED { return record[(v * Paper::kRecorded + what) * h + c]; };
    const auto item = [=](int v, Pending what, int c)
                          TPPNRI_INLINED -> Vec& { return items[v * stride + what * h + c]; };
    Vec weight[Width], d_weight[Width] = {};
    for (int v = 0; v < Width; ++v) {
      weight[v] = paper_.row(kMessageWeight, source, first + v);
      const Vec gate = paper_.row(kUpdateGate, source, first + v);
      Vec d_gate{};
      for (int c = 0; c < h; ++c) {
        const Gru<Vec> gru{kept(v, Paper::kReset, c), kept(v, Paper::kKeep, c), kept(v, Paper::kRecurrent, c),
                           kept(v, Paper::kCandidate, c)};
        const Vec decayed = item(v, kDecayed, c) = hidden[v * h + c] * decay[c];
        const GruGradient<Vec> d = gru_gradient(gru, decayed, gate, d_hidden[v * h + c]);
        item(v, kDCandidate, c) = d.candidate, item(v, kDReset, c) = d.reset;
        item(v, kDKeep, c) = d.keep, item(v, kDRecurrent, c) = d.recurrent;
        d_hidden[v * h + c] = d.hidden;
        d_gate += d.update_gate;
      }
      sums_.add_row(kUpdateGate, source, first + v, d_gate);
    }
    multiply<Width>(
        to_message_, &item(0, kDCandidate, 0), stride, ahead, [&](int, int) TPPNRI_INLINED { return Vec{}; },
        [&](int v, int c, Vec d_message) TPPNRI_INLINED {
          const Vec content = kept(v, Paper::kContent, c), d_content = message_gradient(content, weight[v], d_message);
          item(v, kMessage, c) = weight[v] * content, item(v, kDContent, c) = d_content;
          d_weight[v] += d_message * content;
          from_source[c] += d_content;
        });
    multiply<Width>(
        to_decayed_, &item(0, kDReset, 0), stride, ahead,
        [&](int v, int c) TPPNRI_INLINED { return d_hidden[v * h + c]; },
        [&](int v, int c, Vec d_decayed) TPPNRI_INLINED {
          rate[c] -= elapsed * (d_decayed * item(v, kDecayed, c));
          d_hidden[v * h + c] = d_decayed * decay[c];
        });
    for (int v = 0; v < Width; ++v) sums_.add_row(kMessageWeight, source, first + v, d_weight[v]);
  }

  // The weights' gradients sum over lanes, so the mostly empty last vectors of several steps can share one item.
  void gather_tail() {
    const Vec* item = pending_ + --pending_count_ * item_size_;
    float* to = floats(tails_) + gathered_lanes_;
    for (int i = 0, count = kPending * size_, lanes = tail_lanes_; i < count; ++i)
      store(to + i * kLanes, lanes, item[i]);
    gathered_lanes_ += tail_lanes_;
    if (gathered_lanes_ + tail_lanes_ > kLanes) release_tails();
  }

  void release_tails() {
    Vec *item = pending_ + pending_count_++ * item_size_, *tails = tails_;
    for (int i = 0, count = kPending * size_; i < count; ++i) item[i] = tails[i], tails[i] = Vec{};
    gathered_lanes_ = 0;
  }

  __attribute__((noinline)) void flush() {
    const int h = size_, count = std::exchange(pending_count_, 0), stride = item_size_;
    with_message_.add(pending_ + kDCandidate * h, pending_ + kMessage * h, count, stride);
    with_decayed_.add(pending_ + kDReset * h, pending_ + kDecayed * h, count, stride);
  }

  const Paper& paper_;
  const GradientSums& sums_;
  const int size_, item_size_, tail_lanes_;
  SelfCellGradient self_cell_;
  const Weights to_message_, to_decayed_;
  const Vectors pending_, tails_;
  int pending_count_ = 0, gathered_lanes_ = 0;
  // Gradients so far, and two scratch arrays.
  OuterSums with_message_, with_decayed_;
  const Vectors rate_, readout_, slope_, from_source_, d_level_;
  Channels own_rate_{};
};

}  // namespace
}  // namespace tppnri
