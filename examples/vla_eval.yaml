# vla-eval run --config examples/vla_eval.yaml --no-docker
server:
  url: ws://127.0.0.1:8000
output_dir: results
benchmarks:
  - name: spatial_camera_position_3
    benchmark: libero_rig.integrations.vla_eval:RigBenchmark
    episodes_per_task: 8
    params: { suite: libero_spatial, axis: camera_position, level: 3 }
