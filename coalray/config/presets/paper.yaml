# The papers' own sizes and settings. Most are the settings' defaults, and so are not repeated here.
generator:
  kind: object  # `scene` is as published, but only objects give labelled images.
generator_by_architecture:  # The published widths of the baselines, at 512 px.
  dcgan: {latent: 100, max_width: 1024, final_width: 8, dsam: []}
  progan: {start_resolution: 4, dsam: []}
  biggan: {latent: 160, max_width: 1536, final_width: 96, dsam: []}
detector_by_architecture:  # The backbones and inputs of the TMRC-SSD paper's Table 4.
  ssd: {backbone: vgg16.tv_in1k}
  dssd: {backbone: resnet101.tv_in1k}
  yolov3: {backbone: darknet53.c2ns_in1k, size: 320}
  yolov3-tiny: {backbone: darknet-tiny, size: 416}
  faster-rcnn: {backbone: resnet101.tv_in1k, size: 775, keep_shape: true}  # 600x1000 is 775 squared.
cluster:
  trainers_per_gpu: 1
