// The paper's self-update and the source's part of the message. They concern one type, so channels fill the lanes.
#pragma once

#include "gradient_sums.h"

namespace tppnri {
namespace {

// An [H, H] matrix, a vector of rows at a time.
class Square {
 public:
  Square(const float* matrix, int size, bool transposed) : size_(size), columns_(vectors_for(size) * size) {
    for (int u = 0; u < vectors_for(size); ++u) {
      const int first = u * kLanes;
      if (transposed) {
        for (int k = 0; k < size; ++k) columns_[u * size + k] = load(matrix + k * size + first, size - first);
      } else {
        load_columns(matrix + first * size, size - first, size, columns_ + u * size);
      }
    }
  }

  Vec times(int u, const Channels& x) const {
    Vec result{};
    for (int k = 0; k < size_; ++k) result += columns_[u * size_ + k] * x[k];
    return result;
  }

 private:
  const int size_;
  const Vectors columns_;
};

struct SelfUpdate {
  Channels before, reset, keep, recurrent, candidate, after;
};

// The matrices of the three gates and of the message's source.
struct SelfMatrices {
  SelfMatrices(const Targets& t, bool transposed)
      : reset(t.input(kSelfHidden), t.size, transposed),
        keep(t.input(kSelfHidden) + t.size * t.size, t.size, transposed),
        recurrent(t.input(kSelfHidden) + 2 * t.size * t.size, t.size, transposed),
        source(t.input(kMessageSource), t.size, transposed) {}

  const Square reset, keep, recurrent, source;
};

class SelfCell {
 public:
  explicit SelfCell(const Targets& targets) : targets_(targets), matrices_(targets, false) {}

  SelfUpdate update(const Vec* hidden, int source, const Channels& decay, float clock) const {
    SelfUpdate s;
    s.before = Channels{};
    for (int c = 0; c < targets_.size; ++c) s.before[c] = floats(hidden)[targets_.at(source, c)] * decay[c];
    for (int u = 0; u < vectors_for(targets_.size); ++u) {
      const auto from_clock = [&](int gate) TPPNRI_INLINED {
        return part(kSelfInput, gate, u) * clock + part(kSelfInputBias, gate, u);
      };
      const Vec reset = sigmoid(from_clock(0) + part(kSelfHiddenBias, 0, u) + matrices_.reset.times(u, s.before));
      const Vec keep = sigmoid(from_clock(1) + part(kSelfHiddenBias, 1, u) + matrices_.keep.times(u, s.before));
      const Vec recurrent = part(kSelfHiddenBias, 2, u) + matrices_.recurrent.times(u, s.before);
      const Vec candidate = gru_candidate(from_clock(2), reset, recurrent);
      s.reset.vectors[u] = reset, s.keep.vectors[u] = keep;
      s.recurrent.vectors[u] = recurrent, s.candidate.vectors[u] = candidate;
      s.after.vectors[u] = gru_update(s.before.vectors[u], keep, candidate, splat<Vec>(1.0f));
    }
    return s;
  }

  Channels from_source(const Channels& after) const {
    Channels result;
    for (int u = 0; u < vectors_for(targets_.size); ++u) {
      result.vectors[u] = part(kMessageBias, 0, u) + matrices_.source.times(u, after);
    }
    return result;
  }

 private:
  Vec part(int which, int gate, int u) const {
    return load(targets_.input(which) + gate * targets_.size + u * kLanes, targets_.size - u * kLanes);
  }

  const Targets& targets_;
  const SelfMatrices matrices_;
};

class SelfCellGradient {
 public:
  explicit SelfCellGradient(const Targets& targets)
      : size_(targets.size), vectors_(vectors_for(size_)), transposed_(targets, true), outer_(4 * vectors_ * size_) {}

  // Gives the gradient of the source's decayed state.
  Channels backward(const SelfUpdate& s, float clock, const Channels& d_after, const Channels& d_from_source) {
    Channels d_gate[3], d_before;
    for (int u = 0; u < vectors_; ++u) {
      const Gru<Vec> gru{s.reset.vectors[u], s.keep.vectors[u], s.recurrent.vectors[u], s.candidate.vectors[u]};
      const Vec d_next = d_after.vectors[u] + transposed_.source.times(u, d_from_source);
      const GruGradient<Vec> d = gru_gradient(gru, s.before.vectors[u], splat<Vec>(1.0f), d_next);
      const Vec d_input[] = {d.reset, d.keep, d.candidate}, d_hidden[] = {d.reset, d.keep, d.recurrent};
      for (int gate = 0; gate < 3; ++gate) {
        input_[gate].vectors[u] += d_input[gate] * clock;
        input_bias_[gate].vectors[u] += d_input[gate];
        hidden_bias_[gate].vectors[u] += d_gate[gate].vectors[u] = d_hidden[gate];
        add_outer(gate, u, d_hidden[gate], s.before);
      }
      message_bias_.vectors[u] += d_from_source.vectors[u];
      add_outer(3, u, d_from_source.vectors[u], s.after);
      d_before.vectors[u] = d.hidden;
    }
    for (int u = 0; u < vectors_; ++u) {
      d_before.vectors[u] += transposed_.reset.times(u, d_gate[0]) + transposed_.keep.times(u, d_gate[1]) +
                             transposed_.recurrent.times(u, d_gate[2]);
    }
    return d_before;
  }

  void finish(const GradientSums& sums) const {
    for (int gate = 0; gate < 3; ++gate) {
      sums.add(kSelfInput, gate * size_, floats(input_[gate].vectors), size_);
      sums.add(kSelfInputBias, gate * size_, floats(input_bias_[gate].vectors), size_);
      sums.add(kSelfHiddenBias, gate * size_, floats(hidden_bias_[gate].vectors), size_);
      if (float* to = sums.of(kSelfHidden)) write_outer(gate, to + gate * size_ * size_);
    }
    sums.add(kMessageBias, 0, floats(message_bias_.vectors), size_);
    if (float* to = sums.of(kMessageSource)) write_outer(3, to);
  }

 private:
  Vec* outer(int matrix, int u) const { return outer_ + (matrix * vectors_ + u) * size_; }

  void add_outer(int matrix, int u, Vec rows, const Channels& columns) {
    Vec* sums = outer(matrix, u);
    for (int k = 0, size = size_; k < size; ++k) sums[k] += rows * columns[k];
  }

  void write_outer(int matrix, float* to) const {
    for (int u = 0; u < vectors_; ++u) {
      write_columns<add_to>(outer(matrix, u), size_ - u * kLanes, size_, to + u * kLanes * size_);
    }
  }

  const int size_, vectors_;
  const SelfMatrices transposed_;
  const Vectors outer_;
  Channels input_[3]{}, input_bias_[3]{}, hidden_bias_[3]{}, message_bias_{};
};

}  // namespace
}  // namespace tppnri
