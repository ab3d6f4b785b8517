"""The likelihood as a torch module in your own loop: padded tensors in, and a graph learned by gradient descent."""

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import tppnri

END, PADDING = 20.0, -1
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)

# Type 0 drives type 1, which drives type 2.
drawn = tppnri.hawkes.simulate([[0, 0.8, 0], [0, 0, 0.6], [0, 0, 0]], [0.4, 0.1, 0.1], END, sequences=512).events
sequences = [rows for _, rows in drawn.groupby("sequence")]
times = [torch.tensor(rows["time"].to_numpy()) for rows in sequences]
gaps = pad_sequence([t.diff(prepend=t.new_zeros(1)) for t in times], batch_first=True)
types = pad_sequence([torch.tensor(rows["type"].to_numpy()) for rows in sequences], True, PADDING)
tails = torch.stack([END - t[-1] for t in times])
batches = DataLoader(TensorDataset(gaps.to(device), types.to(device), tails.to(device)), batch_size=64, shuffle=True)

module = tppnri.nn.MessagePassingTPP(num_types=3, hidden_size=8).to(device)
logits = torch.zeros(3, 3, device=device, requires_grad=True)
optimizer = torch.optim.AdamW([{"params": module.parameters()}, {"params": [logits], "weight_decay": 0}], lr=0.05)
for epoch in range(1, 41):
    for gap, kind, tail in batches:
        with torch.autocast(device):  # the likelihood itself stays in float32
            terms = module.padded(gap, kind, logits.sigmoid(), kind != PADDING, tail=tail)
        per_event = terms.log_likelihood.sum() / (kind != PADDING).sum()
        optimizer.zero_grad()
        (0.02 * logits.sigmoid().sum() - per_event).backward()
        optimizer.step()
    if epoch % 10 == 0:
        print(f"epoch {epoch}: {per_event.item():.3f} nats per event in the last batch")

graph = logits.detach().sigmoid().fill_diagonal_(0)
print("Edge weights, [source, target]:", graph.cpu().numpy().round(2), sep="\n")
terms = module.padded(gap, kind, graph, kind != PADDING, tail=tail, hidden=True)
print("Per event:", list(terms.log_intensity.shape), "terms and", list(terms.hidden.shape), "hidden states")
