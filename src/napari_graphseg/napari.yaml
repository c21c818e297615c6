name: napari-graphseg
display_name: GraphSeg
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: napari-graphseg.segment
      title: Segment with boxes and clicks
      python_name: napari_graphseg.ui.widgets.dock:SegmentEntry
    - id: napari-graphseg.trace
      title: Trace filaments from clicks
      python_name: napari_graphseg.ui.widgets.dock:TraceEntry
    - id: napari-graphseg.series
      title: Track objects, or cosegment images
      python_name: napari_graphseg.ui.widgets.dock:TrackingEntry
    - id: napari-graphseg.objects
      title: List, save and export the accepted objects
      python_name: napari_graphseg.ui.widgets.dock:Entry
    - id: napari-graphseg.read_image
      title: Open an image with its spacing and axes
      python_name: napari_graphseg.ui.menus.reader:reader_for
    - id: napari-graphseg.write_labels
      title: Save labels that overlay their image
      python_name: napari_graphseg.ui.menus.writer:write
    - id: napari-graphseg.read_swc
      title: Open an SWC file
      python_name: napari_graphseg.ui.menus.swc_layers:reader_for
    - id: napari-graphseg.write_swc
      title: Save centrelines as SWC
      python_name: napari_graphseg.ui.menus.swc_layers:write
    - id: napari-graphseg.nuclei
      title: Open the nuclei sample
      python_name: napari_graphseg.ui.menus.sample_menu:nuclei
    - id: napari-graphseg.neurite
      title: Open the neurite sample
      python_name: napari_graphseg.ui.menus.sample_menu:neurite
    - id: napari-graphseg.timelapse
      title: Open the time-lapse sample
      python_name: napari_graphseg.ui.menus.sample_menu:timelapse
    - id: napari-graphseg.cell
      title: Open the cell sample
      python_name: napari_graphseg.ui.menus.sample_menu:cell
    - id: napari-graphseg.colon
      title: Open the colon sample
      python_name: napari_graphseg.ui.menus.sample_menu:colon
    - id: napari-graphseg.retina
      title: Open the retina sample
      python_name: napari_graphseg.ui.menus.sample_menu:retina
    - id: napari-graphseg.coins
      title: Open the coins sample
      python_name: napari_graphseg.ui.menus.sample_menu:coins
  widgets:
    - command: napari-graphseg.segment
      display_name: Segment
    - command: napari-graphseg.trace
      display_name: Trace
    - command: napari-graphseg.series
      display_name: Tracking
    - command: napari-graphseg.objects
      display_name: Objects
  readers:
    - command: napari-graphseg.read_image
      accepts_directories: true
      filename_patterns:
        ["*.tif", "*.tiff", "*.btf", "*.lsm", "*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.mrc", "*.mrcs", "*.rec", "*.st", "*.ali", "*.map", "*.czi", "*.nd2", "*.lif", "*.dv", "*.r3d", "*.dcm", "*.ima", "*.zarr", "*.geojson", "*.roi", "*.zip"]
    - command: napari-graphseg.read_swc
      filename_patterns: ["*.swc"]
  writers:
    - command: napari-graphseg.write_labels
      display_name: Labels with spacing
      # napari saves a folder with any writer whose id begins with "napari", and prefers the one with fewest layer types.
      # The second type, which is refused, keeps napari's own writer first.
      layer_types: [labels, "tracks?"]
      filename_extensions: [.ome.tif, .ome.tiff, .tif, .tiff, .nii.gz, .nii, .nrrd, .ome.zarr, .zarr]
    - command: napari-graphseg.write_swc
      display_name: SWC
      layer_types: [vectors]
      filename_extensions: [.swc]
  menus:
    napari/layers/segment:
      - command: napari-graphseg.segment
      - command: napari-graphseg.trace
      - command: napari-graphseg.series
    napari/layers/measure:
      - command: napari-graphseg.objects
  sample_data:
    - key: nuclei
      display_name: Touching nuclei (3D, synthetic)
      command: napari-graphseg.nuclei
    - key: neurite
      display_name: Branching neurite (synthetic)
      command: napari-graphseg.neurite
    - key: timelapse
      display_name: Moving cells (time-lapse, synthetic)
      command: napari-graphseg.timelapse
    - key: cell
      display_name: Cell (quantitative phase)
      command: napari-graphseg.cell
    - key: colon
      display_name: Colon glands (immunohistochemistry)
      command: napari-graphseg.colon
    - key: retina
      display_name: Retina
      command: napari-graphseg.retina
    - key: coins
      display_name: Coins
      command: napari-graphseg.coins
