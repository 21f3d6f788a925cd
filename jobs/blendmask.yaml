# BlendMask as the StyleGAN-DSAD paper trains it, for labels that have polygons:
#   coalray compare DATA --out RUN --preset paper --config jobs/blendmask.yaml
# docs/papers.md lists where it differs from the published network.
detector:
  backbone: resnet101.tv_in1k
  head: points
  extra_widths: [256, 256, 256]
  fusion_widths: [256, 256, 256]
  mdcs: false
  masks: true
  mask_bases: 4
  mask_attention_size: 14
  mask_size: 56
  mask_width: 128
  size: 800
  keep_shape: true
  steps: 48000
  batch: 8
  recipe: sgd-steps
  lr: 0.002
  sgd_warmup_share: 0.02
  lr_cuts: [0.6, 0.9]
