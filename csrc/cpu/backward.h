// The backward pass. It takes nothing from an earlier forward pass: each sequence runs forward onto a tape that
// stays in cache, and straight back. One that outgrows the tape goes piece by piece, from checkpoints.
#pragma once

#include "gradient_sums.h"

namespace tppnri {
namespace {

template <class Gradient>
class alignas(sizeof(Vec)) BackwardPart {
 public:
  BackwardPart(const Problem& problem, const Backward& task, bool first_part)
      : problem_(problem),
        task_(task),
        variant_(problem),
        sums_(variant_, task, first_part),
        gradient_(new Gradient(variant_, sums_)),
        slot_size_(variant_.state_size + variant_.record_size),
        d_hidden_(variant_.state_size),
        per_type_(variant_.vectors) {}

  void run(const std::vector<int64_t>& sequences) {
    for (const int64_t sequence : sequences) run(sequence);
    gradient_->finish();
  }

  void add_to_outputs() const { sums_.add_to_outputs(); }

 private:
  void run(int64_t sequence) {
    const int64_t begin = problem_.offsets[sequence], end = problem_.offsets[sequence + 1];
    const int64_t state_size = variant_.state_size;
    // Pieces never get so short that their checkpoints outgrow the tape, so memory grows as the root of the length.
    const int64_t fitting = int64_t(kTapeBytes / sizeof(Vec) / slot_size_) - 1;
    const int64_t piece = std::max(fitting, 1 + int64_t(std::sqrt(double(end - begin) * state_size / slot_size_)));
    const Vectors long_tape(piece > fitting ? (piece + 1) * slot_size_ : 0);
    Vec* tape = piece > fitting ? long_tape : static_cast<Vec*>(thread_tape());

    // The first piece is the short one, since all but the last run forward twice.
    const int64_t earlier_pieces = std::max<int64_t>(end - begin - 1, 0) / piece;
    const auto start_of = [&](int64_t index) { return std::max(begin, end - (earlier_pieces + 1 - index) * piece); };
    const Vectors checkpoints(earlier_pieces * state_size);
    std::vector<Time> checkpoint_times;
    Time time = variant_.begin(sequence, tape);
    for (int64_t index = 0; index < earlier_pieces; ++index) {
      variant_.copy_state(tape, checkpoints + index * state_size);
      checkpoint_times.push_back(time);
      for (int64_t step = start_of(index); step < start_of(index + 1); ++step) advance(variant_, step, tape, time);
    }

    if (task_.d_final_hidden) {
      variant_.load_state(task_.d_final_hidden + sequence * variant_.types * variant_.size, d_hidden_);
    } else {
      std::memset(d_hidden_, 0, state_size * sizeof(Vec));
    }
    there_and_back(start_of(earlier_pieces), end, time, tape);
    for (int64_t index = earlier_pieces - 1; index >= 0; --index) {
      variant_.copy_state(checkpoints + index * state_size, tape);
      there_and_back(start_of(index), start_of(index + 1), checkpoint_times[index], tape);
    }
    if (float* to = sums_.of(kHidden)) variant_.template write_state<add_to>(d_hidden_, to);
  }

  // A slot of the tape holds a state, then the record of the event that was applied to it.
  void there_and_back(int64_t begin, int64_t end, Time time, Vec* slot) {
    times_.clear();
    for (int64_t step = begin; step < end; ++step) {
      times_.push_back(time);
      const auto [log_intensity, integral] = read_terms(variant_, step, slot, time.elapsed, per_type_);
      task_.log_intensity[step] = log_intensity, task_.integral[step] = integral;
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

  const Problem& problem_;
  const Backward& task_;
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
  const int parts = useful_threads(int(std::min<double>(threads, affordable)), problem.sequences, operations);

  const auto split = balance(problem.offsets, problem.sequences, parts);
  std::vector<std::unique_ptr<BackwardPart<Gradient>>> workers(parts);
  run_parts(parts, [&](int part) {
    workers[part].reset(new BackwardPart<Gradient>(problem, task, part == 0));
    workers[part]->run(split[part]);
  });
  for (const auto& worker : workers) worker->add_to_outputs();
}

}  // namespace
}  // namespace tppnri
