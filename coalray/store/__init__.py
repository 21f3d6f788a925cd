"""Where results are kept: folders on a disk or in S3, manifests, fingerprints and migrations."""
