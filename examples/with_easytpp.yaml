pipeline_config_id: runner_config

data:
  simulated:
    data_format: pkl
    train_dir: easytpp-run/train.pkl
    valid_dir: easytpp-run/dev.pkl
    data_specs:
      num_event_types: 2
      pad_token_id: 2
      padding_side: right

TPPNRI_train:
  base_config:
    stage: train
    backend: torch
    dataset_id: simulated
    runner_id: std_tpp
    model_id: TPPNRI
    base_dir: easytpp-run
  trainer_config:
    batch_size: 64
    max_epoch: 20
    valid_freq: 5
    learning_rate: 0.02  # EasyTPP's default of 0.001 is far too slow for this model
    metrics: [acc, rmse]
    gpu: -1
  model_config:
    hidden_size: 32
    model_specs:
      variant: default
    thinning:
      num_sample: 10
      dtime_max: 20
