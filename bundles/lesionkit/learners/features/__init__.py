"""The learner of the `features` overlay."""
