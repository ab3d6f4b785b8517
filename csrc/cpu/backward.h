// The backward pass. It takes nothing from an earlier forward pass: each sequence runs forward onto a tape that
// stays in cache, and straight back. One that outgrows the tape goes piece by piece, from a bounded number
// of checkpoints.
#pragma once

#include "division.h"
#include "gradient_sums.h"

namespace tppnri {
namespace {

// How many of `pieces` to pass before the next checkpoint, if `slots` checkpoints hold them, the present one included.
// Running each piece forward r times reverses (slots + r choose r) of them (Griewank, 1992).
inline int64_t pieces_to_pass(int64_t pieces, int64_t slots) {
  double reach = 1, with_one_less = 1;
  for (int runs = 1; reach < pieces; ++runs) {
    reach = reach * (slots + runs) / runs, with_one_less = with_one_less * (slots - 1 + runs) / runs;
  }
  return std::max<int64_t>(pieces - int64_t(with_one_less), 1);
}

template <class Gradient>
class alignas(sizeof(Vec)) BackwardPart {
 public:
  BackwardPart(const Problem& problem, const Backward& task, Division& division, int part)
      : problem_(problem),
        task_(task),
        integral_(division.integral(part)),
        variant_(problem),
        sums_(variant_, task, part == 0),
        gradient_(new Gradient(variant_, sums_)),
        slot_size_(variant_.state_size + variant_.record_size),
        d_hidden_(variant_.state_size),
        per_type_(variant_.vectors) {
    variant_.take(division.targets(part));
  }

  void run(const std::vector<int64_t>& sequences) {
    for (const int64_t sequence : sequences) run(sequence);
    gradient_->finish();
  }

  void add_to_outputs() const { sums_.add_to_outputs(); }

 private:
  void run(int64_t sequence) {
    const int64_t begin = problem_.offsets[sequence], end = problem_.offsets[sequence + 1];
    const int64_t state_size = variant_.state_size;
    const int64_t fitting = int64_t(kTapeBytes / sizeof(Vec) / slot_size_) - 1;
    const int64_t piece = std::max(fitting, std::clamp<int64_t>(end - begin, 1, kLeastStates));
    const Vectors long_tape(piece > fitting ? (piece + 1) * slot_size_ : 0);
    Vec* tape = piece > fitting ? long_tape : static_cast<Vec*>(thread_tape());

    // The first piece is the short one, since all but the last run forward more than once.
    const int64_t pieces = 1 + std::max<int64_t>(end - begin - 1, 0) / piece;
    const auto start_of = [&](int64_t index) { return std::max(begin, end - (pieces - index) * piece); };
    const int64_t slots = std::min(pieces - 1, std::max<int64_t>(kTapeBytes / sizeof(Vec) / state_size, kLeastStates));
    const Vectors checkpoints(slots * state_size);
    std::vector<std::pair<int64_t, Time>> kept;  // the piece that each checkpoint begins

    if (task_.d_final_hidden) {
      variant_.load_state(task_.d_final_hidden + sequence * variant_.types * variant_.size, d_hidden_);
    } else {
      std::memset(d_hidden_, 0, state_size * sizeof(Vec));
    }
    for (int64_t last = pieces - 1; last >= 0; --last) {
      if (!kept.empty() && kept.back().first > last) kept.pop_back();
      auto [index, time] = kept.empty() ? std::pair{int64_t{0}, variant_.begin(sequence, tape)} : kept.back();
      if (!kept.empty()) variant_.copy_state(checkpoints + (kept.size() - 1) * state_size, tape);
      while (index < last) {
        const int64_t from = start_of(index);
        index += pieces_to_pass(last + 1 - index, slots + 1 - kept.size());
        for (int64_t step = from; step < start_of(index); ++step) advance(variant_, step, tape, time);
        if (index == last) break;
        variant_.copy_state(tape, checkpoints + kept.size() * state_size);
        kept.emplace_back(index, time);
      }
      there_and_back(start_of(last), start_of(last + 1), time, tape);
    }
    if (float* to = sums_.of(kHidden)) variant_.template write_state<add_to>(d_hidden_, to);
  }

  // A slot of the tape holds a state, then the record of the event that was applied to it.
  void there_and_back(int64_t begin, int64_t end, Time time, Vec* slot) {
    times_.clear();
    for (int64_t step = begin; step < end; ++step) {
      times_.push_back(time);
      const auto [log_intensity, integral] = read_terms(variant_, step, slot, time.elapsed, per_type_);
      if (variant_.reports(step)) task_.log_intensity[step] = log_intensity;
      integral_[step] = integral;
      time.wait(problem_.dt[step]);
      if (const int source = problem_.applied[step]; source >= 0) {
        variant_.apply(slot, slot + slot_size_, slot + variant_.state_size, source, time);
        slot += slot_size_;
        time.elapsed = 0;
      }
    }
    for (int64_t step = end - 1; step >= begin; --step) {
      const double elapsed = times_[step - begin].elapsed;
      if (const int source = problem_.applied[step]; source >= 0) {
        slot -= slot_size_;
        time = times_[step - begin];
        time.wait(problem_.dt[step]);
        gradient_->apply_backward(slot, slot + variant_.state_size, source, time, d_hidden_);
      }
      gradient_->read_backward(step, slot, elapsed, task_.d_log_intensity[step], task_.d_integral[step], d_hidden_);
      if (++steps_done_ % kStepsPerCarry == 0) {
        gradient_->finish();
        sums_.carry();
        gradient_.reset(new Gradient(variant_, sums_));
      }
    }
  }

  static constexpr int kStepsPerCarry = 4096;
  static constexpr int64_t kLeastStates = 32;  // on the tape and among the checkpoints, however large a state is

  const Problem& problem_;
  const Backward& task_;
  float* const integral_;
  typename Gradient::Variant variant_;
  GradientSums sums_;
  std::unique_ptr<Gradient> gradient_;
  int64_t steps_done_ = 0;
  const int64_t slot_size_;
  const Vectors d_hidden_, per_type_;
  std::vector<Time> times_;
};

template <class Gradient>
void run_backward(const Problem& problem, const Backward& task, int threads) {
  // Each further part holds a copy of every shared gradient, which must be worth its time and memory.
  constexpr double kMaxCopiedFloats = 1 << 29;
  double shared = 1;
  for (const Array& gradient : task.gradient) {
    if (!gradient.data) continue;
    std::memset(gradient.data, 0, (gradient.stride ? problem.sequences : 1) * gradient.size * sizeof(float));
    if (!gradient.stride) shared += gradient.size;
  }
  const double operations = 3 * problem.offsets[problem.sequences] * Gradient::Variant::step_cost(problem);
  const double affordable = 1 + std::min(kMaxCopiedFloats, operations / 64) / shared;

  Division division(problem, int(std::min<double>(threads, affordable)), operations, task.integral);
  std::vector<std::unique_ptr<BackwardPart<Gradient>>> workers(division.parts);
  run_parts(division.parts, [&](int part) {
    workers[part].reset(new BackwardPart<Gradient>(problem, task, division, part));
    workers[part]->run(division.sequences(part));
  });
  division.add_up_integrals();
  for (const auto& worker : workers) worker->add_to_outputs();
}

}  // namespace
}  // namespace tppnri
