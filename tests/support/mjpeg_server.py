"""A fake MJPEG camera on loopback that can disconnect or stall on request."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2


class MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.connections += 1
        server.fault = None
        jpeg = cv2.imencode(".jpg", server.make_image(server.connections))[1].tobytes()
        part_header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(ConnectionError):
            while not server.fault and not server.stopped.wait(server.interval_seconds):
                self.wfile.write(part_header.encode() + jpeg + b"\r\n")
            if server.fault == "half a frame":
                self.wfile.write(part_header.encode() + jpeg[: len(jpeg) // 2])
            if server.fault == "silence":
                self.rfile.read(1)  # until the client times out

    def log_message(self, *_):
        pass


@contextmanager
def serve_mjpeg(make_image, interval_seconds=0.005):
    """`make_image(n)` returns the frame for connection n, from 1. Set `fault` to end it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MjpegHandler) as server:
        server.make_image, server.interval_seconds = make_image, interval_seconds
        server.connections, server.fault, server.stopped = 0, None, threading.Event()
        server.url = f"http://admin:hunter2@127.0.0.1:{server.server_port}/video"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopped.set()
            server.shutdown()
