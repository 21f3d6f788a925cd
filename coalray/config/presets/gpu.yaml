# The cpu recipe at a size for one GPU per trainer. docs/benchmarks.md has its figures.
outlines:
  objects: 1200
generator:
  resolution: 128
  follow_shape: true
  latent: 256
  mapping_layers: 4
  max_width: 256
  final_width: 32
  dsam: [32, 64, 128]
  growth_share: 0.3
  style_mixing: 0.5
  steps: 2000
  batch: 16
  lr_mapping: 0.0005
  lr_synthesis: 0.0025
  lr_discriminator: 0.0025
  loss: r1
  penalty_weight: 1
  penalty_every: 4
  settle_share: 0.5
  average_share: 0.03
  feature_critic: resnet18.a1_in1k
  energy_weight: 25
  augment_cap: 0.6
synth:
  mix: paste+gan
  images: 4000
  varied_share: 0.8
  buried_share: 0.3
  decoys: 3
  scene_share: 0
  follow_camera: true
detector:
  backbone: mobilenetv3_large_100.ra_in1k
  head: points
  extra_widths: [160, 256, 160]
  fusion_widths: [96, 160, 192]
  masks: true
  mask_attention_size: 7
  mask_width: 64
  size: 384
  object_pixels: 20
  max_size: 2880
  window: 384
  follow_camera: true
  keep_shape: true
  steps: 5000
  batch: 16
  recipe: adamw-cosine
  lr: 0.002
  backbone_lr_share: 0.35
  average_share: 0.03
  mosaic_share: 0.67
  turn_share: 0.75
  balance: 0.5
  background_share: 0.2
  hard_negatives: true
  synthetic_share: 0.75
  scarce_objects: 40
  real_finish: 0.2
detector_by_architecture:
  ssd: {width_multiplier: 0.5, smallest_anchor: 20}
  dssd: {width_multiplier: 0.25, smallest_anchor: 20}
  yolov3: {width_multiplier: 0.5}
  yolov3-tiny: {width_multiplier: 0.75}
  faster-rcnn: {width_multiplier: 0.5, smallest_anchor: 20}
run:
  one_detector: true
cluster:
  workers: 1  # Only a lone worker replays its steps as CUDA graphs, which is several times as fast.
