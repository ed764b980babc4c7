"""Run the pipeline: read every source, fold the layers, expand what asks for it."""
