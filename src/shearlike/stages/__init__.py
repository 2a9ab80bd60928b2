"""The model as a row of stages. Python runs them in turn, and a CosmoSIS module wraps each."""
