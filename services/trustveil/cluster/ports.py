from trustveil.network.ports import free_address as free_address
