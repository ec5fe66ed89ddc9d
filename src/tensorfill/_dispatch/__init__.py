"""The interface of a back end, the table of back ends, and the choice of one for a call."""
