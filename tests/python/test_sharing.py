"""Clients that share a database."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from support import DaemonTest

from tiletune import Client, Softmax, TiletuneError


class SharingTest(DaemonTest):
    def setUp(self):
        super().setUp()
        patch = mock.patch.dict(os.environ, self.environment)
        patch.start()
        self.addCleanup(patch.stop)
        self.db = self.folder / "t.db"

    def client(self):
        client = Client(db=self.db)
        self.addCleanup(client.close)
        return client

    def test_clients_that_stay_open_take_turns_and_tune_each_problem_once(self):
        def tune_all(client):
            client.lookup(Softmax((9, 9)))
            return [client.tune(Softmax((rows, 9)), budget=1) for rows in (1, 2)]

        clients = [self.client() for _ in range(4)]
        with ThreadPoolExecutor(8) as pool:
            first, *others = pool.map(tune_all, clients * 2)
        self.assertEqual(others, [first] * 7)
        for rows, client in enumerate(clients, 3):
            client.tune(Softmax((rows, 9)), budget=1)
        self.assertEqual(clients[0].lookup(Softmax((6, 9))).source, "measured")

    def test_a_lasting_daemon_is_not_waited_for_and_its_file_can_still_be_read(self):
        self.assertEqual(self.client().lookup(Softmax((1, 9))).source, "default")
        self.assertFalse(self.db.exists())
        self.start()
        self.cli("tune softmax --shape 1,9")
        client = self.client()
        with self.assertRaisesRegex(TiletuneError, "is in use by tiletuned"):
            client.tune(Softmax((2, 9)))
        self.assertEqual(client.lookup(Softmax((1, 9))).source, "measured")
