"""The pre-norm transformer that DINOv2, OWL-ViT and CLIPSeg share."""
