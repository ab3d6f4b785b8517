// The paper variant, forward.
#pragma once

#include "matmul.h"
#include "self_cell.h"

namespace tppnri {
namespace {

// Element (output, input) of an [outputs, H] matrix, from a given row on.
struct Rows {
  const float* matrix;
  int size;
  Rows(const Targets& t, int which, int first_row) : matrix(t.input(which) + first_row * t.size), size(t.size) {}
  float operator()(int output, int input) const { return matrix[output * size + input]; }
};

class Paper : public Targets {
 public:
  // What `apply` keeps for the backward pass: H Vecs of each of these, per vector of targets, then the self-update.
  enum Recorded { kContent, kReset, kKeep, kRecurrent, kCandidate, kRecorded };

  static double step_cost(const Problem& p) { return 7.0 * (p.types + kLanes) * p.hidden_size * p.hidden_size; }

  explicit Paper(const Problem& problem)
      : Targets(problem),
        record_size(kRecorded * state_size + sizeof(SelfUpdate) / sizeof(Vec)),
        self_cell(*this),
        readout(load_channels(input(kReadout), size)),
        slope(vectors),
        to_content_(size, size, Rows(*this, kMessageTarget, 0)),
        to_gates_(2 * size, 2 * size,
                  [this](int o, int k) {
                    return k < size ? Rows(*this, kAffectHidden, 0)(o, k) : Rows(*this, kAffectInput, 0)(o, k - size);
                  }),
        to_recurrent_(size, size, Rows(*this, kAffectHidden, 2 * size)),
        to_candidate_(size, size, Rows(*this, kAffectInput, 2 * size)),
        gate_bias_(2 * size),
        operands_(kTileWidth * 2 * size),
        unkept_record_(kTileWidth * kRecorded * size) {
    std::memcpy(slope, input(kSlope), types * sizeof(float));
    for (int o = 0; o < 2 * size; ++o) gate_bias_[o] = input(kAffectInputBias)[o] + input(kAffectHiddenBias)[o];
  }

  // The log-intensities just after the last event.
  Vec level(const Vec* hidden, int v) const {
    Vec result = log_base[v];
    for (int c = 0; c < size; ++c) result += readout[c] * hidden[v * size + c];
    return result;
  }

  float log_intensity(const Vec* hidden, double elapsed, int type) const {
    return (level(hidden, type / kLanes) + slope[type / kLanes] * float(elapsed))[type % kLanes];
  }

  void log_intensities(const Vec* hidden, double elapsed, Vec* out) const {
    for (int v = 0; v < vectors; ++v) out[v] = level(hidden, v) + slope[v] * float(elapsed);
  }

  void integrals(const Vec* hidden, double elapsed, double dt, Vec* out) const {
    for (int v = 0; v < vectors; ++v) out[v] = level(hidden, v);
    for (int v = 0; v < vectors; ++v) out[v] = modelled(v, ramp_integral(out[v], slope[v], elapsed, dt).value);
  }

  void bounds(const Vec* hidden, double start, double end, Vec* out) const {
    for (int v = 0; v < vectors; ++v) {
      const Vec highest = at_least(slope[v] * float(start), slope[v] * float(end));
      out[v] = modelled(v, capped_exp(level(hidden, v) + highest).value);
    }
  }

  // `next` may be `hidden`, and `record` may be null.
  void apply(const Vec* hidden, Vec* next, Vec* record, int source, Time time) {
    const Channels decay = decay_over(time.elapsed);
    const SelfUpdate own = self_cell.update(hidden, source, decay, time.clock);
    if (record) new (record + kRecorded * state_size) SelfUpdate(own);
    const Channels from_source = self_cell.from_source(own.after);
    for_column_tiles(vectors, [&](int first, auto width) TPPNRI_INLINED {
      Vec* kept = record ? record + first * kRecorded * size : unkept_record_;
      affect<decltype(width)::value>(hidden + first * size, next + first * size, kept, first, source, decay,
                                     from_source);
    });
    // The source was updated as a target too, which is cheaper than leaving it out.
    for (int c = 0; c < size; ++c) floats(next)[at(source, c)] = own.after[c];
  }

  const int record_size;
  const SelfCell self_cell;
  const Channels readout;
  const Vectors slope;

 private:
  // Equation 11 for Width vectors of targets. Each nonlinearity runs while its sums are still in registers.
  template <int Width>
  __attribute__((noinline)) void affect(const Vec* hidden, Vec* next, Vec* record, int first, int source,
                                        const Channels& decay, const Channels& from_source) {
    const int h = size, stride = 2 * h;
    Vec *decayed = operands_, *message = decayed + h;
    const float* gate_bias = gate_bias_.data();
    const float *recurrent_bias = input(kAffectHiddenBias) + 2 * h, *candidate_bias = input(kAffectInputBias) + 2 * h;
    const auto kept = [=](int v, Recorded what, int c)
                          TPPNRI_INLINED -> Vec& { return record[(v * kRecorded + what) * h + c]; };
    const auto starting_at = [](const float* bias) TPPNRI_INLINED {
      return [bias](int, int o) TPPNRI_INLINED { return splat<Vec>(bias[o]); };
    };
    Prefetcher ahead(record, Width * kRecorded * h);
    Vec weight[Width], gate[Width];
    for (int v = 0; v < Width; ++v) {
      weight[v] = row(kMessageWeight, source, first + v), gate[v] = row(kUpdateGate, source, first + v);
      for (int c = 0; c < h; ++c) decayed[v * stride + c] = hidden[v * h + c] * decay[c];
    }
    multiply<Width>(to_recurrent_, decayed, stride, ahead, starting_at(recurrent_bias),
                    [&](int v, int c, Vec x) TPPNRI_INLINED { kept(v, kRecurrent, c) = x; });
    multiply<Width>(to_content_, decayed, stride, ahead, starting_at(floats(from_source.vectors)),
                    [&](int v, int c, Vec x) TPPNRI_INLINED {
                      const Vec content = kept(v, kContent, c) = lane_tanh(x);
                      message[v * stride + c] = weight[v] * content;
                    });
    multiply<Width>(to_gates_, decayed, stride, ahead, starting_at(gate_bias),
                    [&](int v, int o, Vec x) TPPNRI_INLINED { kept(v, kReset, o) = sigmoid(x); });
    multiply<Width>(to_candidate_, message, stride, ahead, starting_at(candidate_bias),
                    [&](int v, int c, Vec x) TPPNRI_INLINED {
                      const Vec candidate = gru_candidate(x, kept(v, kReset, c), kept(v, kRecurrent, c));
                      kept(v, kCandidate, c) = candidate;
                      next[v * h + c] = gru_update(decayed[v * stride + c], kept(v, kKeep, c), candidate, gate[v]);
                    });
  }

  const Weights to_content_, to_gates_, to_recurrent_, to_candidate_;
  std::vector<float> gate_bias_;
  const Vectors operands_, unkept_record_;
};

}  // namespace
}  // namespace tppnri
