// How one channel of one target changes when an event is applied, and the derivatives of that change.
// Matrix products are the drivers' job. `d_x` is the gradient of the loss with respect to x.
#pragma once

#include "lane.h"

namespace tppnri {

template <class L>
TPPNRI_INLINE L sigmoid(L x) {
  return falling_sigmoid(x * -kLog2E);
}

template <class L>
TPPNRI_INLINE L lane_tanh(L x) {
  return 1.0f - 2.0f * falling_sigmoid(x * (2.0f * kLog2E));
}

// The paper variant.

template <class L>
struct Gru {
  L reset, keep;  // after the sigmoid
  L recurrent;    // the hidden state's part of the candidate, before the reset gate
  L candidate;    // after the tanh
};

// With respect to the sums that enter the nonlinearities, and to the inputs that bypass them.
template <class L>
struct GruGradient {
  L reset, keep, recurrent, candidate, hidden, update_gate;
};

template <class L>
TPPNRI_INLINE L gru_candidate(L from_input, L reset, L recurrent) {
  return lane_tanh(from_input + reset * recurrent);
}

// hidden + update_gate * (GRU - hidden)
template <class L>
TPPNRI_INLINE L gru_update(L hidden, L keep, L candidate, L update_gate) {
  return hidden + (update_gate - update_gate * keep) * (candidate - hidden);
}

template <class L>
TPPNRI_INLINE GruGradient<L> gru_gradient(const Gru<L>& gru, L hidden, L update_gate, L d_next) {
  const L d_replaced = d_next - d_next * gru.keep;
  const L d_gate = d_replaced * (gru.candidate - hidden);
  const L d_output = d_replaced * update_gate;
  const L d_candidate = d_output * (1.0f - gru.candidate * gru.candidate);
  const L d_recurrent = d_candidate * gru.reset;
  const L d_reset = d_recurrent * (gru.recurrent - gru.recurrent * gru.reset);
  return {d_reset, -(d_gate * update_gate) * gru.keep, d_recurrent, d_candidate, d_next - d_output, d_gate};
}

// The message is message_weight * content, where content = tanh(sum). Gives the gradient of that sum.
template <class L>
TPPNRI_INLINE L message_gradient(L content, L message_weight, L d_message) {
  return d_message * message_weight * (1.0f - content * content);
}

// The default variant.

template <class L>
TPPNRI_INLINE L linear_update(L decayed, L update_gate, L message_weight, L response, L common) {
  return (1.0f - update_gate) * decayed + (message_weight * response + common);
}

template <class L>
struct LinearGradient {
  L decayed, update_gate, message_weight, response;  // that of `common` is d_next
};

template <class L>
TPPNRI_INLINE LinearGradient<L> linear_gradient(L decayed, L update_gate, L message_weight, L response, L d_next) {
  return {d_next * (1.0f - update_gate), -d_next * decayed, d_next * response, d_next * message_weight};
}

}  // namespace tppnri
