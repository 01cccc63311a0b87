"""The tables and figures of "Learning to Perceive Objects by Prediction" (OPPLE), on our rooms."""
