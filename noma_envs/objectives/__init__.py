"""What rates are worth: efficiency, minimum rates, fairness and queues."""
