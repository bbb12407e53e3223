"""The paper's application to PISA 2018."""
